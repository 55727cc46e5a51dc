"""Everything that prediction needs besides the weights."""

from dataclasses import field
from typing import Any

from transformers import AutoConfig, PreTrainedConfig

FORMAT_VERSION = 1


class SixvotesConfig(PreTrainedConfig):
    """docs/architecture.md describes each field."""

    model_type = "sixvotes"
    sub_configs = {"encoder_config": AutoConfig}  # noqa: RUF012
    keys_to_ignore_at_inference = ["logits", "features"]  # noqa: RUF012

    format_version: int = FORMAT_VERSION
    encoder_config: Any = None
    pooling: str = "add"
    head_dropout: float = 0.1
    special_token_ids: list[int] = field(default_factory=list)
    cleanup: list[str] = field(default_factory=list)
    tasks: list[dict[str, Any]] = field(default_factory=list)
    heads: list[dict[str, Any]] = field(default_factory=list)
    statistics: dict[str, Any] = field(default_factory=dict)
    calibration: dict[str, Any] = field(default_factory=dict)
    thresholds: dict[str, list[float]] = field(default_factory=dict)
    decoding: str = "probability"
    active_task: str | None = None
    trained_on_sample: bool = False
    trained_on: list[str] = field(default_factory=list)
    trained_earlier_on: list[str] = field(default_factory=list)
    base_model: str | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"the checkpoint has format {self.format_version}, and this sixvotes reads up to "
                f"{FORMAT_VERSION}; upgrade sixvotes"
            )
        if isinstance(self.encoder_config, dict):
            self.encoder_config = AutoConfig.for_model(**self.encoder_config)
        super().__post_init__(**kwargs)

    @property
    def width(self) -> int:
        """The columns of the output layer."""
        return sum(head["size"] for head in self.heads)

    def activate(self, task: str | None = None) -> dict[str, Any]:
        """Make `logits`, and so the stock pipeline, answer this task. Returns its head."""
        heads = {head["task"]: head for head in self.heads if head["kind"] != "groups"}
        self.active_task = task or self.active_task or next(iter(heads))
        if self.active_task not in heads:
            raise ValueError(f"active_task is {self.active_task!r}, but this model's tasks are {', '.join(heads)}")
        head = heads[self.active_task]
        self.id2label = dict(enumerate(head["classes"]))
        self.label2id = {label: index for index, label in enumerate(head["classes"])}
        multi_label = head["kind"] == "sigmoid"
        self.problem_type = "multi_label_classification" if multi_label else "single_label_classification"
        return head


SixvotesConfig.register_for_auto_class()
