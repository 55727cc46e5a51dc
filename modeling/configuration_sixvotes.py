"""Everything that prediction needs besides the weights."""

from dataclasses import field
from typing import Any

from transformers import AutoConfig

from .heads import Head, heads_by_name
from .older_transformers import IS_VERSION_4, BaseConfig, version_4_names

FORMAT_VERSION = 4


class SixvotesConfig(BaseConfig):
    """These are the fields of config.json. A `stock` model keeps them under its config's key `sixvotes`."""

    model_type = "sixvotes"
    sub_configs = {"encoder_config": AutoConfig}  # noqa: RUF012
    keys_to_ignore_at_inference = ["head_logits", "features", "hidden_states", "attentions"]  # noqa: RUF012

    format_version: int = 1  # migrations.py supplies what formats 1 and 2 lack
    encoder_config: Any = None
    pooling: str = "add"
    head_dropout: float = 0.1
    custom_head: str | None = None  # the class of a user's own output layer, whose code is not saved
    special_token_ids: list[int] = field(default_factory=list)  # which the pooling leaves out
    cleanup: list[str] = field(default_factory=list)
    cleanup_steps: int = 0  # how many of the normalizers in tokenizer.json are the clean-ups'
    long_posts: str = "cut"  # whole or cut, or in an earlier release's model windows
    pieces: dict[str, int] = field(default_factory=dict)  # for `whole`; see pieces_sixvotes.py
    text_column: str | None = None  # the training data's, if a flag named it
    context_columns: list[str] = field(default_factory=list)  # in the order in which they are read
    least_context: int = 0  # tokens of the context that even a long post leaves; before format 4, none
    tasks: list[dict[str, Any]] = field(default_factory=list)
    heads: list[dict[str, Any]] = field(default_factory=list)  # what the output layer's columns mean; see heads.py
    statistics: dict[str, Any] = field(default_factory=dict)  # of the training classes, for decoding by ICM
    calibration: dict[str, Any] = field(default_factory=dict)  # a scale and a bias for each head
    thresholds: dict[str, list[float]] = field(default_factory=dict)  # for each class of each task
    bands: dict[str, dict[str, float]] = field(default_factory=dict)  # the scores where review and removal start
    aims: dict[str, Any] = field(default_factory=dict)  # the targets of the thresholds and the bands
    tuned_backend: str | None = None  # on whose scores they were fitted
    kept_tasks: list[str] = field(default_factory=list)  # those that come from an earlier model, and not from the data
    decoding: str = "probability"
    active_task: str | None = None  # the one that `logits` and the stock pipeline answer
    trained_on_sample: bool = False  # this and the next six fields serve the card
    trained_on: list[str] = field(default_factory=list)
    trained_earlier_on: list[str] = field(default_factory=list)
    fitted_on: list[str] = field(default_factory=list)
    trained_in: str | None = None
    has_trimmed_vocabulary: bool = False
    base_model: str | None = None
    tuned_on: str | None = None  # the digest of the posts and targets of `tune`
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
        if task.get("parent") or task.get("multi_label"):
            return 0
        return task["labels"].index(task["harmless"]) if task.get("harmless") else None

    def activate(self, task: str | None = None) -> Head:
        """Make `logits`, and so the stock pipeline, answer this task. Return the task's head."""
        heads = {name: head for name, head in heads_by_name(self.heads).items() if head.output == "scores"}
        was_active = self.active_task
        self.active_task = task or self.active_task or next(iter(heads))
        if self.active_task not in heads:
            raise ValueError(f"active_task is {self.active_task!r}, but this model's tasks are {', '.join(heads)}")
        head = heads[self.active_task]
        names = list((self.id2label or {}).values())
        unnamed = [f"LABEL_{index}" for index in range(len(head.classes))]
        default_names = [unnamed, *(other.classes for other in heads.values())]
        if not was_active or names in default_names:  # any other names are the caller's, and stay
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
