# The annotator model on a German encoder, for GerMS-Detect.
extends: panel
model_name_or_path: deepset/gbert-base
pooling: mean
cleanup: [none]
add_emoji: false
long_posts: cut
disguised_copies: 0
max_length: 192
freeze_layers: 0
learning_rate: 1e-4
head_learning_rate: 5e-4
layer_decay: 0.9
num_train_epochs: 2
load_best_model_at_end: false
