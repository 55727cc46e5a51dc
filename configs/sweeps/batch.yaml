# Shifat et al. (2024), table 7.
settings: {pooling: cls}
grid:
  recipe:
    task1: {config: attention-cls-task1}
    task2: {config: attention-cls-task2}
    task3: {config: attention-cls-task3}
  per_device_train_batch_size: [32, 16]
