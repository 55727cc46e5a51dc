extends: panel
model_name_or_path: sentence-transformers/paraphrase-multilingual-mpnet-base-v2
lora_rank: 48
lora_alpha: 48
lora_dropout: 0
lora_learning_rate: 7e-4
head_learning_rate: 5e-4
encoder_dropout: false
disguised_copies: 0
# max_length stays 128. On dev posts, pieces of 48 tokens found a sentence in a long post a little more often in English
# and no more often in Spanish, and they would cut ordinary tweets in two.
per_device_train_batch_size: 32
num_train_epochs: 1
warmup_steps: 0.04
load_best_model_at_end: false
calibration: none
save_steps: 200
