# The panel model on XLM-R large, for a GPU. These rates are usual ones for large encoders, and are not tuned.
extends: panel
model_name_or_path: FacebookAI/xlm-roberta-large
freeze_layers: 0
learning_rate: 2e-5
layer_decay: 0.95
num_train_epochs: 4
early_stopping_patience: 2
