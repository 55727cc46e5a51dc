# The panel model on a base-size multilingual encoder, for those who can wait.
extends: panel
model_name_or_path: sentence-transformers/paraphrase-multilingual-mpnet-base-v2
pooling: mean
freeze_layers: 0
learning_rate: 6e-5
head_learning_rate: 5e-4
layer_decay: 0.9
