# The panel model on a decoder of eight billion weights, for one GPU. These are QLoRA's usual settings, and are not tuned.
extends: panel
model_name_or_path: Qwen/Qwen3-8B-Base
load_in_4bit: true
lora_rank: 16
lora_learning_rate: 2e-4
head_learning_rate: 2e-4
num_train_epochs: 2
per_device_train_batch_size: 8
gradient_accumulation_steps: 2
activation_checkpointing: true
