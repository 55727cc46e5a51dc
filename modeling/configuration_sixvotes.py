"""Everything that prediction needs besides the weights and the tokenizer.

The fields are stored in `config.json`, so they keep their names. A field that an older checkpoint lacks takes its
default here, which must therefore give the older behaviour. It need not be the default of a new training run.
"""

from dataclasses import field
from typing import Any

from transformers import AutoConfig

from .heads import Head, heads_by_name
from .older_transformers import IS_VERSION_4, BaseConfig, version_4_names

FORMAT_VERSION = 4  # raise it if older code would misread a new config, and CHECKPOINT_FORMAT in migrations.py with it


class SixvotesConfig(BaseConfig):
    """These are the fields of config.json. A model from `stock.py` keeps them under its config's key `sixvotes`."""

    model_type = "sixvotes"
    sub_configs = {"encoder_config": AutoConfig}  # noqa: RUF012
    keys_to_ignore_at_inference = ["head_logits", "features", "hidden_states", "attentions"]  # noqa: RUF012

    format_version: int = 1  # storage/migrations.py supplies what formats 1 and 2 lack
    encoder_config: Any = None  # the encoder's own config; a baseline has none
    pooling: str = "add"
    head_dropout: float = 0.1
    custom_head: str | None = None  # the class of a user's own output layer, whose code is not saved
    special_token_ids: list[int] = field(default_factory=list)  # which the pooling leaves out
    cleanup: list[str] = field(default_factory=list)  # names from cleanups_sixvotes.py
    cleanup_steps: int = 0  # how many of the first normalizers in tokenizer.json are the clean-ups'
    long_posts: str = "cut"  # `whole` or `cut`, or `windows` in a model of an earlier release
    pieces: dict[str, int] = field(default_factory=dict)  # the fields of `Pieces` under `whole`, and otherwise empty
    text_column: str | None = None  # the training data's, if a flag named it
    context_columns: list[str] = field(default_factory=list)  # in the order in which they are read
    least_context: int = 0  # the context keeps so many tokens, however long the post is
    tasks: list[dict[str, Any]] = field(default_factory=list)  # as in a task file, without the defaults
    heads: list[dict[str, Any]] = field(default_factory=list)  # what the output layer's columns mean; see heads.py
    statistics: dict[str, Any] = field(default_factory=dict)  # by task, of its training labels, for decoding by ICM
    calibration: dict[str, Any] = field(default_factory=dict)  # by head, a `scale`, and a `bias` for each column
    thresholds: dict[str, list[float]] = field(default_factory=dict)  # by task, one for each class
    bands: dict[str, dict[str, float]] = field(default_factory=dict)  # by task, the scores to `review` and `remove` at
    aims: dict[str, Any] = field(default_factory=dict)  # what those two were fitted for, such as a precision
    tuned_backend: str | None = None  # the back end on whose scores they were fitted
    kept_tasks: list[str] = field(default_factory=list)  # those that come from an earlier model, and not from the data
    decoding: str = "probability"  # or `top`, for the likeliest number of YES votes
    active_task: str | None = None  # the one that `logits` and the stock pipeline answer
    trained_on_sample: bool = False  # this and the next six fields serve the card
    trained_on: list[str] = field(default_factory=list)  # the names of the data sets that this run learnt
    trained_earlier_on: list[str] = field(default_factory=list)  # those that it inherits from earlier models
    fitted_on: list[str] = field(default_factory=list)  # those that it was validated or tuned on
    trained_in: str | None = None  # the precision, such as `bf16`
    has_trimmed_vocabulary: bool = False
    base_model: str | None = None
    tuned_on: str | None = None  # the digest of the posts of `tune`, and its settings; None if it never ran
    fingerprints: list[str] = field(default_factory=list)  # the digests of the training and validation items
    sources_digest: str | None = None  # of any teacher, earlier model and unlabelled posts

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"the checkpoint has format {self.format_version}, and this sixvotes reads up to "
                f"{FORMAT_VERSION}; upgrade sixvotes"
            )
        if isinstance(self.encoder_config, dict):
            renamed = version_4_names(self.encoder_config) if IS_VERSION_4 else {}
            self.encoder_config = AutoConfig.for_model(**self.encoder_config | renamed)
        super().__post_init__(**kwargs)

    @property
    def width(self) -> int:
        """Return the number of columns in the output layer."""
        return sum(head["size"] for head in self.heads)

    def harmless_column(self, name: str) -> int | None:
        """Return the column of a task's harmless label, or None if that label is not known."""
        [task] = [task for task in self.tasks if task["name"] == name]
        # `Task.can_flag` and `Task.harmless_column` follow the same rule, but a checkpoint cannot import them.
        if task.get("parent") or task.get("multi_label"):  # its classes start with NO
            return 0
        return task["labels"].index(task["harmless"]) if task.get("harmless") else None

    def activate(self, task: str | None = None) -> Head:
        """Make `logits`, and so transformers' pipeline, answer this task. Return the task's head.

        With None, the active task stays, or else is the first. `id2label` and `problem_type` are set to suit the task.
        """
        heads = {name: head for name, head in heads_by_name(self.heads).items() if head.output == "scores"}
        was_active = self.active_task
        self.active_task = task or self.active_task or next(iter(heads))
        if self.active_task not in heads:
            raise ValueError(f"active_task is {self.active_task!r}, but this model's tasks are {', '.join(heads)}")
        head = heads[self.active_task]
        names = list((self.id2label or {}).values())
        unnamed = [f"LABEL_{index}" for index in range(len(head.classes))]
        default_names = [unnamed, *(other.classes for other in heads.values())]
        # Names that are neither transformers' placeholders nor a task's were given to `from_pretrained`, and stay.
        if not was_active or names in default_names:
            names = head.classes
        elif len(names) != len(head.classes):
            raise ValueError(
                f"num_labels is {len(names)}, but {head.task} has {len(head.classes)} labels. Choose an active_task "
                f"from {', '.join(heads)}, or learn new labels with `sixvotes train --model_name_or_path`"
            )
        self.id2label = dict(enumerate(names))
        self.label2id = {label: index for index, label in enumerate(names)}
        self.problem_type = "multi_label_classification" if head.multi_label else "single_label_classification"
        return head


SixvotesConfig.register_for_auto_class()
