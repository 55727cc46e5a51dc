# The default: one small multilingual encoder predicts how the panel votes in every task.
model_name_or_path: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
heads: panel
pooling: add
cleanup: [look_alikes, entities, case]
add_emoji: true
long_posts: whole
disguised_copies: 0.25
freeze_word_embeddings: true
freeze_layers: 0.25  # the lowest quarter
learning_rate: 7e-5
head_learning_rate: 1e-3
child_loss_weight: 0.3
weight_decay: 0.01
warmup_steps: 0.1
num_train_epochs: auto  # four, or as many as make 60 steps
per_device_train_batch_size: 16
train_sampling_strategy: group_by_length
shuffle_length_groups: true
calibration: temperature
