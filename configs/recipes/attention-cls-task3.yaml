# Shifat et al. (2024), task 3. Assumption: binary cross entropy over the five labels, NO meaning none.
extends: attention-cls-task1
model_name_or_path: google-bert/bert-base-multilingual-cased
tasks: task3
pooling: concat
