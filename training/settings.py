"""From the values that `recipes.parse_values` gives to a run's `Settings` and its saved recipe.

The **resolved** settings are the defaults with the recipe and the flags applied. They are saved with the model, and as
`--config` they must repeat the run. So they are taken before anything is adapted to the hardware or to the data.

No setting is ignored: one that can never apply is refused here, and `idle_settings.py` names one that has no effect.

Two sets of names say where a value came from:

- `given` has the user's flags or keywords. Only they are warned of, since a recipe serves many kinds of run.
- `SixvotesArguments.chosen` has those and the recipe's. `small_runs.py` adapts only a schedule that was not chosen.

A saved recipe is a recipe, so all in it counts as chosen. It therefore leaves out the defaults that a run may adapt:
those marked `_Unchosen`, and those that are None until the hardware or the schedule settles them.
"""

from collections.abc import Collection
from copy import copy
from dataclasses import MISSING, fields

import torch
import yaml
from transformers import TrainingArguments, get_scheduler
from transformers.integrations.integration_utils import get_reporting_integration_callbacks

from ..errors import SixvotesError, first_line
from ..inference.backends.devices import require_kernels
from .arguments import ensure
from .idle_settings import optimizer_options, warn_of_idle_settings
from .recipes import DEFAULT_RECIPE, SECTIONS, TrainParser, Values, parse_values, read_flags, read_recipe
from .training_arguments import NAMED_EXTENSIONS, Extensions, Settings, SixvotesArguments, settle_precision


class _Unchosen(str):
    """A default that a saved recipe leaves out. It equals the plain word, so a recipe that names the word resumes."""


# What every recipe starts from, where transformers' own default does not suit fine-tuning with validation. A stored
# recipe lacks a setting that had transformers' default, so a new entry here would change how it runs. Put a new default
# into `configs/recipes/panel.yaml` instead.
_TRAINER_DEFAULTS = {
    "eval_strategy": _Unchosen("epoch"),
    "save_strategy": _Unchosen("epoch"),
    "save_total_limit": 1,
    "load_best_model_at_end": True,
    "metric_for_best_model": "icm_norm",
    "restore_callback_states_from_checkpoint": True,
    "logging_steps": 50,
    "per_device_eval_batch_size": 32,
}
# Secrets, and what belongs to one launch rather than to the recipe.
_NOT_SAVED = (
    *("hub_token", "config", "output_dir", "overwrite_output_dir", "resume_from_checkpoint", "use_cpu", "local_rank"),
    *("push_to_hub", "hub_model_id", "hub_private_repo", "hub_revision"),
)
# Settings of transformers that must keep their defaults. Each reason leads to its settings, separated by spaces.
_REFUSED = {
    "every process holds the whole model; for a large one, try --lora_rank 16": (
        "fsdp fsdp_config deepspeed parallelism_config"
    ),
    "sixvotes uploads once, when the model is finished": "hub_strategy hub_always_push",
    "sixvotes builds its own batches": "label_names remove_unused_columns length_column_name",
    "the metrics need all validation items at once": "batch_eval_metrics eval_do_concat_batches eval_use_gather_object",
    "it is for generating text": "use_cache use_liger_kernel liger_kernel_config average_tokens_across_devices",
    "sixvotes chooses the optimizer's parameters; try --freeze_layers or --lora_rank": "optim_target_modules",
    "training leaves the test split alone; use `sixvotes predict`": "do_predict",
    "soft targets come from the votes; try --heads soft": "label_smoothing_factor",
}
# These values of refused settings are accepted too, since they describe what sixvotes does anyway.
_AS_SIXVOTES_DOES = {"hub_strategy": "end", "remove_unused_columns": False}


def parse_settings(flags: list[str]) -> Settings:
    """Build a run's settings from the words of a command line."""
    given = read_flags(flags)
    return build_settings(parse_values(given), given)


def build_settings(parsed: Values, given: Collection[str], extensions: Extensions | None = None) -> Settings:
    """Build a run's settings, and refuse those that cannot work whatever the data is.

    Args:
        parsed: What `parse_values` gives: all that the recipe, the flags or the keywords have set.
        given: The names of those that the user set beside the recipe. Only they are warned of if they have no effect.
        extensions: The user's own code, if the run was started from Python.
    """
    extensions = extensions or Extensions()
    values = _defaults() | parsed
    _refuse_what_cannot_apply(values, extensions)
    _settle_schedule(values)
    settle_precision(values)
    try:  # the extra keys are those that no dataclass has, such as the names of the extensions
        run, reading, model, trainer = TrainParser().parse_dict(values, allow_extra_keys=True)
    except (ValueError, ImportError, TypeError) as error:
        raise SixvotesError(str(error)) from None
    settings = Settings(run, reading, model, trainer, _resolved(parsed), extensions)
    trainer.run_name = trainer.run_name or settings.folder.resolve().name
    trainer.chosen = set(parsed)
    trainer.tracked = settings.resolved | {"recipe": parsed.get("config", DEFAULT_RECIPE)}
    if model.kind.is_network:
        require_kernels(trainer.device)
        _try_optimizer_settings(trainer)
    else:
        name = f"--architecture {model.architecture}"
        ensure(extensions == Extensions(), f"{name} has no Trainer, so it takes no loss, callbacks or trainer_class.")
        ensure(not run.teacher, f"{name} cannot learn from a --teacher.")
        ensure(not run.annotator_groups, f"{name} cannot learn --annotator_groups.")
    warn_of_idle_settings(settings, given)
    return settings


def _refuse_what_cannot_apply(values: Values, extensions: Extensions) -> None:
    for name in NAMED_EXTENSIONS:
        if name in values and getattr(extensions, name) is None:
            raise SixvotesError(
                f"These settings name a {name} from Python, {values[name]}, which only Python can supply: "
                f"sixvotes.train_model(RECIPE, {name}=...). To train without it, leave `{name}` out."
            )
    defaults = _defaults()
    for why, names in _REFUSED.items():
        for name in names.split():
            if values[name] not in (defaults[name], _AS_SIXVOTES_DOES.get(name, defaults[name])):
                raise SixvotesError(f"--{name} does not apply: {why}. Leave it out.")


def resolve(flags: list[str]) -> Values:
    """Return the resolved settings of a command line, without building or checking the run."""
    return _resolved(parse_values(read_flags(flags)))


def resolved_recipe(resolved: Values) -> str:
    """Return the settings as YAML that `--config` accepts."""
    saved = {name: value for name, value in resolved.items() if not isinstance(value, _Unchosen)}
    return yaml.safe_dump(saved, sort_keys=False, allow_unicode=True)


def help_on_every_flag() -> str:
    parser = TrainParser()
    parser.add_argument("--help_all", action="help", help="Show this list.")
    parser.set_defaults(**_TRAINER_DEFAULTS | read_recipe(DEFAULT_RECIPE))
    return str(parser.format_help())


def _defaults() -> Values:
    """Return every setting's value before any recipe."""
    defaults = {}
    for section in SECTIONS:
        for field in fields(section):
            if field.init:
                defaults[field.name] = field.default if field.default_factory is MISSING else field.default_factory()
    # transformers' defaults for these three could not be told from a user's choice. The None is settled later.
    return defaults | _TRAINER_DEFAULTS | {"bf16": None, "fp16": None, "save_steps": None}


def _resolved(parsed: Values) -> Values:
    """Return all of sixvotes' own settings, and those of transformers that were changed or that matter most."""
    only_if_changed = {field.name for field in fields(TrainingArguments)}
    only_if_changed -= {"seed", "learning_rate", *_TRAINER_DEFAULTS}
    defaults = _defaults()
    saved = {}
    for name, value in (defaults | parsed).items():
        is_left_out = name in _NOT_SAVED or value in (None, []) or (name in only_if_changed and value == defaults[name])
        if not is_left_out:
            saved[name] = copy(value)
    return saved


def _settle_schedule(values: Values) -> None:
    """Make the settings for evaluating and saving agree with each other, in place.

    An interval such as --eval_steps turns the strategy `epoch` into `steps`. The best model can be kept only if models
    are both evaluated and saved.
    """
    for kind in ("eval", "save"):
        if values[f"{kind}_strategy"] == "epoch" and values[f"{kind}_steps"] is not None:
            values[f"{kind}_strategy"] = "steps"
    if values["save_steps"] is None:
        del values["save_steps"]  # so that transformers' default applies
    if values["validation"] == ["none"]:
        values["eval_strategy"] = "no"
    if "no" in (values["eval_strategy"], values["save_strategy"]):
        values["load_best_model_at_end"] = False
    if values["eval_strategy"] == "no":
        values.update(early_stopping_patience=0, metric_for_best_model=None)


def _try_optimizer_settings(arguments: SixvotesArguments) -> None:
    """Try out the optimizer, the schedule and the trackers, so that a bad setting is refused before the model loads."""
    suspects = "--optim, --optim_args or --adam_*"  # the flags to blame if the next step fails
    try:
        optimizer_class, options = optimizer_options(arguments)
        optimizer = optimizer_class([torch.nn.Parameter(torch.zeros(2, 2))], **options)
        suspects = "--lr_scheduler_type or --lr_scheduler_kwargs"
        get_scheduler(arguments.lr_scheduler_type, optimizer, 1, 10, dict(arguments.lr_scheduler_kwargs or {}))  # type: ignore[arg-type]
        suspects = "--report_to"
        get_reporting_integration_callbacks(arguments.report_to)
    except Exception as error:  # each optimizer and scheduler has errors of its own
        raise SixvotesError(f"{suspects} cannot be used as given: {first_line(error)}.") from None
