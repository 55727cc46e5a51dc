"""sixvotes' own settings of `train`. The defaults here are neutral; a recipe supplies the tuned ones.

Nothing here imports torch, so that a mistake is refused at once.
"""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from ...data_prep.options import flag
from ...errors import SixvotesError
from ...inference.kinds import ARCHITECTURES, ModelKind
from ...metrics.decoding import DECODINGS
from ...modeling.cleanups_sixvotes import CLEANUPS

HEADS = ("panel", "vote_class", "annotators", "hard", "soft")
POOLINGS = ("cls", "attention", "add", "concat", "normalized_cls", "last", "mean")  # as in modeling/pooling.py
CALIBRATIONS = ("none", "temperature", "vector")


# The numbers that each setting admits, with those of transformers that it would take unchecked.
_RANGES = [
    (Field(ge=0), "layers lora_rank freeze_layers early_stopping_patience dataloader_num_workers"),
    (Field(ge=0), "learning_rate head_learning_rate lora_learning_rate child_loss_weight weight_decay max_grad_norm"),
    (Field(gt=0), "lora_alpha contrastive_temperature"),
    (Field(ge=1), "per_device_train_batch_size per_device_eval_batch_size gradient_accumulation_steps"),
    (Field(ge=4), "max_length"),
    (Field(ge=0, le=1), "contrastive_weight"),
    (Field(gt=0, le=1), "layer_decay teacher_weight target_precision"),
    (Field(ge=0, lt=1), "head_dropout lora_dropout"),
    (Field(ge=0, le=10), "disguised_copies child_repeats adversarial_distance fragments"),
    (Field(ge=0, lt=2**32), "seed data_seed seeds"),
]


def check_range(name: str, value: Any) -> None:
    """Refuse a number, or any in a list, that lies outside its setting's range."""
    for limits, names in _RANGES:
        if name in names.split() and value is not None:
            try:
                TypeAdapter(list[Annotated[float, limits]]).validate_python(
                    value if isinstance(value, list) else [value]
                )
            except ValidationError as error:
                raise SixvotesError(f"--{name} {error.errors()[0]['msg'].removeprefix('Input ')}.") from None


def ensure(condition: bool, message: str) -> None:
    if not condition:
        raise SixvotesError(message)


@dataclass
class RunArguments:
    """The data, and what is done around the training loop."""

    data: list[str] = flag(["sample"], "Files, a folder, `edos`, `convabuse`, `germs`, or a Hub data set.")
    validation: list[str] = flag([], "Files; or a share to hold out of train and dev together; or `none`.")
    tasks: list[str] = flag([], "The tasks to learn; by default all that the data has.")
    annotator_groups: list[str] = flag([], "Also learn the votes of these groups, such as gender, age or annotator.")
    calibration: str = flag("none", "Fit a temperature, or that and a bias, on validation.", choices=CALIBRATIONS)
    tune_thresholds: str = flag("none", "`f1` tunes each label's threshold on validation.", choices=("none", "f1"))
    target_precision: float | None = flag(None, "Tune thresholds for this precision, with 90%% confidence.")
    seeds: list[int] = flag([], "Train an ensemble with one member per seed.")
    folds: int = flag(0, "Train an ensemble of this many folds, and keep out-of-fold predictions.")
    teacher: list[str] = flag([], "Also learn the forecasts of this model, or of these together. See `distill`.")
    unlabelled: list[str] = flag([], "Files of further posts, which only the teacher labels.")
    overwrite_output_dir: bool = flag(False, "Replace the run in --output_dir.")

    def __post_init__(self) -> None:
        ensure(self.folds == 0 or self.folds > 1, "--folds must be 2 or more.")
        ensure(bool(self.teacher) or not self.unlabelled, "--unlabelled needs a --teacher to label it.")
        ensure(len(set(self.seeds)) == len(self.seeds), "--seeds lists a seed twice.")
        if self.target_precision is not None:
            ensure(self.tune_thresholds == "none", "Pass --target_precision or --tune_thresholds f1, not both.")

    @property
    def is_ensemble(self) -> bool:
        return bool(self.seeds or self.folds)


@dataclass
class ModelArguments:
    """The network, and which parts of it learn."""

    model_name_or_path: str = flag(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "A Hub id, a folder, or `detector`."
    )
    revision: str | None = flag(None, "A branch, tag or commit of the encoder on the Hub.")
    architecture: str = flag(
        "sixvotes", "A recipe sets this, with the settings that suit it.", choices=tuple(ARCHITECTURES)
    )
    heads: str = flag("panel", "What the model predicts, such as the panel's votes.", choices=HEADS)
    pooling: str = flag("add", "How the tokens become one vector.", choices=POOLINGS)
    cleanup: list[str] = flag([], "Text clean-ups, which are saved with the tokenizer.", choices=("none", *CLEANUPS))
    add_emoji: bool = flag(False, "Give each emoji that the vocabulary lacks a token of its own.")
    max_length: int = flag(128, "The most tokens that the model reads at once.")
    long_posts: str = flag("cut", "How a longer post is read.", choices=("whole", "cut", "windows"))
    head_dropout: float = flag(0.1, "Dropout before the output layer.")
    encoder_dropout: bool = flag(True, "Keep the encoder's own dropout while training.")
    layers: int = flag(0, "Keep only this many of the encoder's layers, for a faster model; 0 keeps all.")
    decode: str = flag("probability", "How validation turns forecasts into answers.", choices=DECODINGS)
    freeze_word_embeddings: bool = flag(False, "Leave the word embeddings as they are.")
    freeze_layers: float = flag(0, "Leave this many of the lowest layers as they are, or this share, such as 0.25.")
    lora_rank: int = flag(0, "Train LoRA adapters of this rank instead of the encoder.")
    lora_alpha: int | None = flag(None, "LoRA's scale; twice the rank by default.")
    lora_dropout: float = flag(0.05, "Dropout on the adapters' input.")
    lora_target_modules: list[str] = flag(["all-linear"], "The layers that get adapters.")
    load_in_4bit: bool = flag(False, "QLoRA: with --lora_rank, keep the frozen weights in four bits.")

    def __post_init__(self) -> None:
        ensure(self.freeze_layers < 1 or not self.freeze_layers % 1, "--freeze_layers takes a count or a share.")
        ensure("none" not in self.cleanup or len(self.cleanup) == 1, "--cleanup none goes with no other clean-up.")
        name = f"--architecture {self.architecture}"
        for setting, allowed in (("heads", self.kind.heads), ("pooling", self.kind.poolings)):
            ensure(
                not allowed or getattr(self, setting) in allowed, f"{name} needs --{setting} {' or '.join(allowed)}."
            )
        ensure(not (self.kind.is_baseline and self.lora_rank), f"{name} has no pretrained encoder for LoRA.")
        ensure(bool(self.lora_rank) or not self.load_in_4bit, "--load_in_4bit needs --lora_rank, such as 16.")
        ensure(not (self.kind.has_one_head and self.load_in_4bit), f"{name} cannot use --load_in_4bit.")

    @property
    def kind(self) -> ModelKind:
        return ARCHITECTURES[self.architecture]


@dataclass
class LoopArguments:
    """The loss, the learning rates and when to stop."""

    head_learning_rate: float | None = flag(None, "For the pooling and the heads; --learning_rate by default.")
    lora_learning_rate: float = flag(5e-4, "For LoRA adapters, in place of --learning_rate.")
    layer_decay: float = flag(1.0, "Layer l of L learns at the rate times this to the power L - l.")
    contrastive_weight: float = flag(0.0, "The loss is (1 - weight) * task loss + weight * contrastive loss.")
    contrastive_temperature: float = flag(0.3, "The temperature of the supervised contrastive loss.")
    child_loss_weight: float = flag(1.0, "The weight of child tasks' losses against their parent's.")
    class_weight_power: float = flag(0.0, "Weigh classes by their rarity to this power; 1 balances them.")
    adversarial_distance: float = flag(0.0, "Train twice on a batch, once with word vectors moved this far. Try 0.3.")
    child_repeats: int = flag(0, "Each epoch shows the posts that have a label in a child task so many more times.")
    disguised_copies: float = flag(0.0, "How much to train on disguised posts. At 0.25, about a fifth are.")
    teacher_weight: float = flag(0.5, "The share of the loss that follows the --teacher, and not the real votes.")
    fragments: float = flag(1.0, "The --teacher also labels so many random runs of words for each post.")
    shuffle_length_groups: bool = flag(False, "With group_by_length, take the batches in random order.")
    early_stopping_patience: int = flag(0, "Stop after this many evaluations without a better one; 0 never stops.")
