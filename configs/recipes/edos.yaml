# A small English encoder for EDOS, whose tasks B and C have few posts in most of their classes.
extends: panel
model_name_or_path: sentence-transformers/all-MiniLM-L12-v2
pooling: mean
cleanup: [none]
add_emoji: false
long_posts: cut
disguised_copies: 0
learning_rate: 1.5e-4
head_learning_rate: 1e-3
layer_decay: 0.9
warmup_steps: 0.06
child_loss_weight: 0.5
class_weight_power: 0.5
child_repeats: 1
per_device_train_batch_size: 32
num_train_epochs: 2
load_best_model_at_end: false
