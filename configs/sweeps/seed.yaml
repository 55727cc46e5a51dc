# Shifat et al. (2024), table 8.
settings: {pooling: cls}
grid:
  recipe:
    task1: {config: attention-cls-task1}
    task2: {config: attention-cls-task2}
    task3: {config: attention-cls-task3}
  seed: [42, 0]
