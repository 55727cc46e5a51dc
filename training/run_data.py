"""What a run learns from: its tasks, and its training and validation items."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from ..data_prep.corpus import Corpus
from ..data_prep.splits import complete_validation, read_splits
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..inference.checkpoints import SAMPLE_NOTICE
from .network.building import uses_sample
from .objective.head_design import tasks_to_learn
from .settings.arguments import Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunData:
    tasks: Sequence[Task]
    training: Corpus
    validation: Corpus
    share: float  # to hold out of `training` for what `validation` lacks; k folds do that once per fold

    def held_out(self, seed: int) -> tuple[Corpus, Corpus]:
        return complete_validation(self.training, self.validation, self.share, seed)


def load_data(settings: Settings) -> RunData:
    run = settings.run
    if run.validation == ["none"] and (run.tune_thresholds != "none" or run.target_precision):
        raise SixvotesError("Thresholds are tuned on validation items, so --validation cannot be none.")
    training, validation, share = read_splits(run.data, run.validation, settings.reading, run.annotator_groups)
    if uses_sample(training):
        logger.warning("Training on %s. Pass --data for a real model.", SAMPLE_NOTICE)
    found = {group.partition("=")[0] for groups in training.groups.values() for group in groups}
    if missing := set(run.annotator_groups) - found:
        raise SixvotesError(f"{training.name} does not give each voter's {missing.pop()}. Check --annotator_groups.")
    return RunData(tasks_to_learn(training, run.tasks, settings.model.heads), training, validation, share)
