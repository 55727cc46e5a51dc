# Shifat et al. (2024), table 5: each clean-up, with the CLS vector.
settings: {pooling: cls, per_device_train_batch_size: 32}
grid:
  recipe:
    task1: {config: attention-cls-task1}
    task2: {config: attention-cls-task2}
    task3: {config: attention-cls-task3}
  cleanup: [none, usernames, urls, punctuation]
