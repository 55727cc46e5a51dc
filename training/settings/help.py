"""`train --help`: what a newcomer needs. `--help_all` is argparse's own list of every flag."""

SHORT_HELP = """\
usage: sixvotes train [--data DATA ...] [--output_dir DIR] [--config RECIPE] [flags]

Fine-tune a model on your annotators' votes. A recipe supplies the defaults, and flags beat it.

examples:
  sixvotes train --data posts.csv --model_name_or_path detector --output_dir runs/mine
  accelerate launch train.py --data EXIST2025/ --seeds 1 2 3 --output_dir runs/exist

the data (`sixvotes inspect` shows how it is read):
  --data DATA ...           Files, a folder, `edos`, `convabuse`, `germs`, or a Hub data set.
  --validation DATA ...     Files, a share to hold out, or `none`. Default: the dev split, or a tenth.
  --text_column NAME        The column with the posts, if its name is unusual.
  --label_column NAME ...   The column with the labels, or one for each annotator.
  --context_column NAME ... Further texts to read with each post, such as the one that it answers.
  --positive_label LABEL    The label that means harm, if the names do not tell.
  --tasks NAME ...          The tasks to learn. Default: all that the data has.

the model:
  --model_name_or_path NAME A Hub id, a folder, or `detector`. Default: multilingual MiniLM.
  --config RECIPE           A YAML file of flags, or a built-in recipe. Default: panel.
                              panel-base, panel-large   larger encoders
                              stock                     loads without remote code
                              tfidf-svm                 a baseline that takes seconds
                              modernbert-scl, attention-cls-task1   the two papers
  --lora_rank N             Train small adapters in place of the encoder, to save memory.

training:
  --num_train_epochs N      Passes over the training posts. Default: 3.
  --learning_rate RATE      For the encoder.
  --per_device_train_batch_size N
  --seed N
  --seeds N ...             Train an ensemble with a member for each seed.
  --folds N                 Train an ensemble of N folds, and keep out-of-fold predictions.

the result:
  --output_dir DIR          Where the model goes. Default: runs/RECIPE.
  --resume_from_checkpoint  Continue an interrupted run.
  --overwrite_output_dir    Replace an earlier run.
  --push_to_hub --hub_model_id OWNER/NAME   Upload the finished model, privately.

--help_all lists every flag, with those of transformers' TrainingArguments.
"""
