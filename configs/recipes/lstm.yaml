# Shifat et al. (2024): embeddings of 50, an LSTM of 64 and a dense layer of 256, trained from scratch.
architecture: lstm
heads: hard
pooling: last
learning_rate: 1e-3
num_train_epochs: 20

# Assumptions: the paper does not give these.
per_device_train_batch_size: 32
lr_scheduler_type: constant
max_length: 128
head_dropout: 0.1
metric_for_best_model: f1_macro

# Not in the paper: batches of similar length, for speed, and a temperature, which leaves the labels as they are.
train_sampling_strategy: group_by_length
shuffle_length_groups: true
calibration: temperature
