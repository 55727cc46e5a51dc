"""What little data changes: a run gets enough steps, and nothing is fitted on too few validation posts."""

import logging
from math import ceil

from transformers import IntervalStrategy
from transformers.trainer_utils import SaveStrategy

from ..data_prep.corpus import Corpus
from .training_arguments import AUTO_EPOCHS, SixvotesArguments

logger = logging.getLogger(__name__)

# On fewer, the best epoch is a matter of chance, and so is the calibration.
FEWEST_POSTS_TO_FIT = 50


def is_too_small_to_fit(validation: Corpus) -> bool:
    return len(validation) < FEWEST_POSTS_TO_FIT


def give_enough_steps(arguments: SixvotesArguments, examples: int) -> None:
    """Add epochs, in place, until there are `arguments.fewest_steps` steps. `examples` is the training set's size.

    Only `--num_train_epochs auto` asks for any steps. Validating and saving after each of the many short epochs would
    take longer than the training, so both happen only about `AUTO_EPOCHS` times, unless the user has chosen when.
    """
    steps_per_epoch = ceil(examples / arguments.effective_batch_size)
    epochs = ceil(arguments.fewest_steps / steps_per_epoch)
    if arguments.max_steps > 0 or epochs <= ceil(arguments.num_train_epochs):
        return
    arguments.num_train_epochs = epochs
    logger.info("So few posts get %d epochs, which are %d steps.", epochs, epochs * steps_per_epoch)
    interval = steps_per_epoch * ceil(epochs / AUTO_EPOCHS)
    if arguments.eval_strategy == IntervalStrategy.EPOCH and "eval_strategy" not in arguments.chosen:
        arguments.eval_strategy = IntervalStrategy.STEPS
        arguments.eval_steps = interval
    if arguments.save_strategy == SaveStrategy.EPOCH and "save_strategy" not in arguments.chosen:
        arguments.save_strategy = SaveStrategy.STEPS
        arguments.save_steps = interval
