# Shifat et al. (2024), task 1: the CLS vector plus attention pooling, trained on hard labels.
model_name_or_path: FacebookAI/xlm-roberta-base
tasks: task1
heads: hard
pooling: add
cleanup: [urls]
per_device_train_batch_size: 32
learning_rate: 2e-5
adam_beta1: 0.9
adam_beta2: 0.99
num_train_epochs: 10
seed: 42

# Assumptions: the paper does not give these.
weight_decay: 0.01
max_length: 128
lr_scheduler_type: linear
head_dropout: 0.1
metric_for_best_model: f1_macro
