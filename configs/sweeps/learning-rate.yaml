# Shifat et al. (2024), table 6.
settings: {pooling: cls, per_device_train_batch_size: 32}
grid:
  recipe:
    task1: {config: attention-cls-task1}
    task2: {config: attention-cls-task2}
    task3: {config: attention-cls-task3}
  learning_rate: [2e-5, 1e-5]
