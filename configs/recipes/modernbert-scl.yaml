# Chen and Qi (2025): task 1 as seven classes, supervised contrastive loss and layer-wise decay.
model_name_or_path: answerdotai/ModernBERT-large
tasks: task1
heads: vote_class
pooling: normalized_cls
decode: top
contrastive_weight: 0.9
contrastive_temperature: 0.3
layer_decay: 0.8
learning_rate: 1e-5
adam_beta1: 0.9
adam_beta2: 0.999
warmup_steps: 0.1
per_device_train_batch_size: 16
gradient_accumulation_steps: 4
num_train_epochs: 6

# Assumptions: the paper does not give these.
# At the encoder's rate, a new linear layer on a unit vector hardly moves, and the commonest class wins everywhere.
head_learning_rate: 1e-1
weight_decay: 0.01
max_length: 128
lr_scheduler_type: linear
head_dropout: 0
early_stopping_patience: 3
metric_for_best_model: icm_norm

# Not in the paper. A temperature leaves the top class as it is, and makes `--decode probability` usable.
calibration: temperature
