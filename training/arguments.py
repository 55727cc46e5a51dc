"""sixvotes' own settings of `train`. The defaults here are neutral; a recipe supplies the tuned ones.

Each field is a flag, a key of a recipe and a keyword of `train_model`. `recipes.py` checks a value against the field's
annotation and choices, and `__post_init__` checks the fields against each other. A field that has an effect only in
some runs also needs a condition in `idle_settings.py`. Saved recipes name the fields, so a renamed or retired one needs
an entry in `storage/migrations.py`.

Nothing here imports torch, so that other commands can name these choices in their help.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ..data_prep.options import flag
from ..data_prep.splits import share_or_none
from ..errors import SixvotesError
from ..metrics.decoding import DECODINGS
from ..modeling.cleanups_sixvotes import CLEANUPS
from ..storage.checkpoints import ARCHITECTURES, ModelKind

# modeling/pooling.py has the same list, but importing that would load torch.
POOLINGS = ("cls", "attention", "add", "concat", "normalized_cls", "last", "mean")
# `panel` learns the likelihood of the votes, `vote_class` the rounded number of YES votes, `annotators` each person's
# answer, `hard` the hard gold alone, without the items that have none, and `soft` the shares.
HEADS = ("panel", "vote_class", "annotators", "hard", "soft")
CALIBRATIONS = ("none", "temperature", "vector")

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(gt=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
UpToTen = Annotated[float, Field(ge=0, le=10)]
# The allowed values of some of transformers' own settings, for which it would take any number.
TRANSFORMERS_RANGES = {
    "seed": Seed,
    "data_seed": Seed,
    "learning_rate": NonNegativeFloat,
    "num_train_epochs": float | Literal["auto"],
    "weight_decay": NonNegativeFloat,
    "max_grad_norm": NonNegativeFloat,
    "dataloader_num_workers": NonNegativeInt,
    "per_device_train_batch_size": PositiveInt,
    "per_device_eval_batch_size": PositiveInt,
    "gradient_accumulation_steps": PositiveInt,
    "debug": str,  # transformers checks these options only where they are one string
}


def ensure(condition: bool, message: str) -> None:
    """Refuse the settings with this message, unless the condition holds."""
    if not condition:
        raise SixvotesError(message)


@dataclass
class RunArguments:
    """The data, and what is done around the training loop."""

    data: list[str] = flag(["sample"], "Files, a folder, `edos`, `convabuse`, `germs`, or a Hub data set.")
    validation: list[str] = flag(
        [], "Files; a share of train and dev together; or `none`, which keeps the last model, uncalibrated."
    )
    tasks: list[str] = flag([], "The tasks to learn; by default all that the data has.")
    annotator_groups: list[str] = flag([], "Also learn the votes of these groups, such as gender, age or annotator.")
    calibration: str = flag(
        "none", "`temperature` fits a scale; `vector` adds a bias, which undoes class weights.", choices=CALIBRATIONS
    )
    tune_thresholds: str = flag("none", "`f1` tunes each label's threshold on validation.", choices=("none", "f1"))
    target_precision: Share | None = flag(None, "Tune thresholds for this precision, with 90%% confidence.")
    seeds: list[Seed] = flag([], "Train an ensemble with one member per seed.")
    folds: int = flag(0, "Cross-validate in this many folds. Their models form an ensemble.")
    refit: bool = flag(False, "After the --folds, train a single model on all the data, in place of the ensemble.")
    teacher: list[str] = flag([], "Also learn the forecasts of this model, or of these together. See `distill`.")
    unlabelled: list[str] = flag([], "Files of further posts, which only the teacher labels.")
    overwrite_output_dir: bool = flag(False, "Replace the run in --output_dir.")

    def __post_init__(self) -> None:
        ensure(self.folds == 0 or self.folds > 1, "--folds must be 2 or more.")
        ensure(not self.refit or (self.folds > 0 and not self.seeds), "--refit needs --folds, and takes no --seeds.")
        ensure(bool(self.teacher) or not self.unlabelled, "--unlabelled needs a --teacher to label it.")
        ensure(len(set(self.seeds)) == len(self.seeds), "--seeds lists a seed twice.")
        if self.target_precision is not None:
            ensure(self.tune_thresholds == "none", "Pass --target_precision or --tune_thresholds f1, not both.")
        if self.tunes_thresholds and share_or_none(self.validation) == "none":
            raise SixvotesError("Thresholds are tuned on validation items, so --validation cannot be none.")

    @property
    def tunes_thresholds(self) -> bool:
        return self.tune_thresholds != "none" or self.target_precision is not None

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
    max_length: Annotated[int, Field(ge=4)] = flag(128, "The most tokens that the model reads at once.")
    long_posts: str = flag(
        "cut", "Learn and read a longer post `whole`, in pieces, or `cut` it.", choices=("whole", "cut")
    )
    head_dropout: Dropout = flag(0.1, "Dropout before the output layer.")
    encoder_dropout: bool = flag(True, "Keep the encoder's own dropout while training.")
    layers: NonNegativeInt = flag(0, "Keep only this many of the encoder's layers, for a faster model; 0 keeps all.")
    decode: str = flag("probability", "How validation turns forecasts into answers.", choices=DECODINGS)
    freeze_word_embeddings: bool = flag(False, "Leave the word embeddings as they are.")
    freeze_layers: NonNegativeFloat = flag(
        0, "Leave this many of the lowest layers as they are, or this share, such as 0.25."
    )
    lora_rank: NonNegativeInt = flag(0, "Train LoRA adapters of this rank instead of the encoder.")
    lora_alpha: PositiveInt | None = flag(None, "LoRA's scale; twice the rank by default.")
    lora_dropout: Dropout = flag(0.05, "Dropout on the adapters' input.")
    lora_target_modules: list[str] = flag(["all-linear"], "The layers that get adapters.")
    load_in_4bit: bool = flag(False, "QLoRA: with --lora_rank, keep the frozen weights in four bits.")

    def __post_init__(self) -> None:
        ensure(self.freeze_layers < 1 or self.freeze_layers % 1 == 0, "--freeze_layers takes a count or a share.")
        ensure("none" not in self.cleanup or len(self.cleanup) == 1, "--cleanup none goes with no other clean-up.")
        name = f"--architecture {self.architecture}"
        for setting, allowed in (("heads", self.kind.heads), ("pooling", self.kind.poolings)):
            if allowed:  # a kind that lists none takes all
                ensure(getattr(self, setting) in allowed, f"{name} needs --{setting} {' or '.join(allowed)}.")
        ensure(not (self.kind.is_baseline and self.lora_rank), f"{name} has no pretrained encoder for LoRA.")
        ensure(bool(self.lora_rank) or not self.load_in_4bit, "--load_in_4bit needs --lora_rank, such as 16.")
        ensure(not (self.kind.has_one_head and self.load_in_4bit), f"{name} cannot use --load_in_4bit.")

    @property
    def kind(self) -> ModelKind:
        return ARCHITECTURES[self.architecture]


@dataclass
class LoopArguments:
    """The loss, the learning rates and when to stop. `SixvotesArguments` joins these with transformers' own."""

    head_learning_rate: NonNegativeFloat | None = flag(
        None, "For the pooling and the heads; --learning_rate by default."
    )
    lora_learning_rate: NonNegativeFloat = flag(5e-4, "For LoRA adapters, in place of --learning_rate.")
    layer_decay: Share = flag(1.0, "Layer-wise decay: layer l of L learns at the rate times this to the power L - l.")
    contrastive_weight: Annotated[float, Field(ge=0, le=1)] = flag(
        0.0, "The loss is (1 - weight) * task loss + weight * contrastive loss. Pairs come from one device's batch."
    )
    contrastive_temperature: PositiveFloat = flag(0.3, "The temperature of the supervised contrastive loss.")
    child_loss_weight: NonNegativeFloat = flag(1.0, "The weight of child tasks' losses against their parent's.")
    class_weight_power: float = flag(
        0.0, "Weigh classes by their rarity to this power; 1 balances them. Scores then overstate rare classes."
    )
    adversarial_distance: UpToTen = flag(
        0.0, "Train twice on a batch, once with word vectors moved this far, in twice the time. Try 0.3."
    )
    child_repeats: Annotated[int, Field(ge=0, le=10)] = flag(
        0, "Each epoch shows the posts that have a label in a child task so many more times."
    )
    disguised_copies: UpToTen = flag(0.0, "How much to train on disguised posts. At 0.25, about a fifth are.")
    teacher_weight: Share = flag(0.5, "The share of the loss that follows the --teacher, and not the real votes.")
    fragments: UpToTen = flag(1.0, "The --teacher also labels so many random runs of words for each post.")
    shuffle_length_groups: bool = flag(False, "With group_by_length, take the batches in random order.")
    early_stopping_patience: NonNegativeInt = flag(
        0, "Stop after this many evaluations without a better one; 0 never stops."
    )
