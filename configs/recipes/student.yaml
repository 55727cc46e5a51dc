# What `distill` trains: a third of the default encoder. Without --teacher it learns from the votes alone.
extends: panel
layers: 4
pooling: cls
encoder_dropout: false
freeze_layers: 0
learning_rate: 2e-4
freeze_word_embeddings: false
per_device_train_batch_size: 32
fragments: 2
