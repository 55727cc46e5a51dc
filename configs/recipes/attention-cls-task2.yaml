# Shifat et al. (2024), task 2.
extends: attention-cls-task1
tasks: task2
pooling: concat
cleanup: [none]
per_device_train_batch_size: 16
