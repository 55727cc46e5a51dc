# The annotator model on a German encoder, for GerMS-Detect. Tuned on that campaign's development phase.
extends: panel
model_name_or_path: deepset/gbert-base
pooling: mean
cleanup: [none]
add_emoji: false
long_posts: cut
disguised_copies: 0
max_length: 192
learning_rate: 7e-5
load_best_model_at_end: false
