"""Everything that prediction needs besides the weights."""

from dataclasses import field
from typing import Any

from transformers import AutoConfig

from .heads import Head, heads_by_name
from .older_transformers import IS_VERSION_4, BaseConfig, version_4_names

FORMAT_VERSION = 3


class SixvotesConfig(BaseConfig):
    """docs/architecture.md describes each field."""

    model_type = "sixvotes"
    sub_configs = {"encoder_config": AutoConfig}  # noqa: RUF012
    keys_to_ignore_at_inference = ["head_logits", "features", "hidden_states", "attentions"]  # noqa: RUF012

    format_version: int = 1
    encoder_config: Any = None
    pooling: str = "add"
    head_dropout: float = 0.1
    custom_head: str | None = None
    special_token_ids: list[int] = field(default_factory=list)
    cleanup: list[str] = field(default_factory=list)
    cleanup_steps: int = 0
    long_posts: str = "cut"
    pieces: dict[str, int] = field(default_factory=dict)
    text_column: str | None = None
    context_columns: list[str] = field(default_factory=list)
    tasks: list[dict[str, Any]] = field(default_factory=list)
    heads: list[dict[str, Any]] = field(default_factory=list)
    statistics: dict[str, Any] = field(default_factory=dict)
    calibration: dict[str, Any] = field(default_factory=dict)
    thresholds: dict[str, list[float]] = field(default_factory=dict)
    bands: dict[str, dict[str, float]] = field(default_factory=dict)
    aims: dict[str, Any] = field(default_factory=dict)
    decoding: str = "probability"
    active_task: str | None = None
    trained_on_sample: bool = False
    trained_on: list[str] = field(default_factory=list)
    trained_earlier_on: list[str] = field(default_factory=list)
    fitted_on: list[str] = field(default_factory=list)
    trained_in: str | None = None
    has_trimmed_vocabulary: bool = False
    base_model: str | None = None
    tuned_on: str | None = None
    fingerprints: list[str] = field(default_factory=list)
    keeps_repeats: bool = False
    sources_digest: str | None = None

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
        was_active, self.active_task = self.active_task, task or self.active_task or next(iter(heads))
        if self.active_task not in heads:
            raise ValueError(f"active_task is {self.active_task!r}, but this model's tasks are {', '.join(heads)}")
        head, names = heads[self.active_task], list((self.id2label or {}).values())
        unnamed = [f"LABEL_{index}" for index in range(len(head.classes))]
        default_names = [unnamed, *(other.classes for other in heads.values())]
        if not was_active or names in default_names:  # any other names are the caller's, and stay
            names = head.classes
        elif len(names) != len(head.classes):
            raise ValueError(
                f"num_labels is {len(names)}, but {head.task} has {len(head.classes)} labels. Choose an active_task "
                f"from {', '.join(heads)}, or learn new labels with `sixvotes train --model_name_or_path`"
            )
        self.id2label, self.label2id = dict(enumerate(names)), {label: index for index, label in enumerate(names)}
        self.problem_type = "multi_label_classification" if head.multi_label else "single_label_classification"
        return head


SixvotesConfig.register_for_auto_class()
