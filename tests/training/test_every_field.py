"""Every field of `TrainingArguments` is honoured, refused, or named as idle. A new field must be added here."""

import json
import shlex
from dataclasses import fields

import pytest
import torch
from transformers import TrainingArguments

from sixvotes import SixvotesError
from sixvotes.modeling.pooling import POOLINGS
from sixvotes.training.settings import parse_settings


def cases(text):
    """A line's first flag is the field. The others are what it needs."""
    return {line.split()[0][2:]: shlex.split(line) for line in map(str.strip, text.strip().splitlines())}


REFUSED = cases("""
    --optim_target_modules attention
    --average_tokens_across_devices false
    --label_smoothing_factor 0.1
    --use_liger_kernel
    --liger_kernel_config '{"a": 1}'
    --use_cache
    --eval_do_concat_batches false
    --eval_use_gather_object
    --batch_eval_metrics
    --hub_strategy checkpoint
    --hub_always_push
    --parallelism_config x
    --label_names y
    --length_column_name size
    --fsdp
    --fsdp_config x.json
    --deepspeed x.json
    --do_predict
    --push_to_hub
""")
IDLE = cases("""
    --bf16_full_eval
    --fp16_full_eval
    --include_for_metrics loss
    --ddp_find_unused_parameters true
    --ddp_bucket_cap_mb 5
    --ddp_broadcast_buffers false
    --ddp_static_graph true
    --ddp_timeout 5
    --num_train_epochs 2
    --remove_unused_columns true
    --hub_private_repo false
    --hub_revision x
""")
CHANGE_THE_WEIGHTS = cases("""
    --per_device_train_batch_size 3
    --max_steps 3
    --learning_rate 0.01
    --lr_scheduler_type cosine
    --lr_scheduler_kwargs '{"num_cycles": 2}' --lr_scheduler_type cosine
    --warmup_steps 3
    --optim sgd
    --optim_args momentum=0.9 --optim sgd
    --weight_decay 0.5
    --adam_beta1 0.5
    --adam_beta2 0.5
    --adam_epsilon 0.1
    --gradient_accumulation_steps 2
    --max_grad_norm 0.001
    --bf16 true
    --neftune_noise_alpha 5
    --seed 1
    --data_seed 1
    --train_sampling_strategy sequential
""")
# The Trainer itself acts on these. They must reach it, and leave the model as it is.
LEAVE_THE_WEIGHTS = cases("""
    --activation_checkpointing true
    --activation_checkpointing_kwargs '{"use_reentrant": false}' --activation_checkpointing true
    --gradient_checkpointing true
    --gradient_checkpointing_kwargs '{"use_reentrant": false}' --gradient_checkpointing true
    --torch_empty_cache_steps 1
    --auto_find_batch_size true
    --logging_strategy epoch
    --logging_steps 1
    --logging_first_step true
    --log_on_each_node false
    --logging_nan_inf_filter false
    --log_level warning
    --log_level_replica error
    --disable_tqdm false
    --run_name mine
    --project mine
    --eval_strategy no
    --eval_steps 4
    --eval_delay 1
    --per_device_eval_batch_size 5
    --prediction_loss_only true --metric_for_best_model loss
    --eval_accumulation_steps 1
    --save_only_model true
    --save_strategy no
    --save_steps 2
    --save_on_each_node true
    --save_total_limit 2
    --load_best_model_at_end false
    --metric_for_best_model task1_f1_macro
    --greater_is_better false
    --ignore_data_skip true
    --restore_callback_states_from_checkpoint false
    --use_cpu true
    --dataloader_num_workers 1
    --dataloader_pin_memory false
    --dataloader_persistent_workers true --dataloader_num_workers 1
    --dataloader_prefetch_factor 3 --dataloader_num_workers 1
    --dataloader_multiprocessing_context fork --dataloader_num_workers 1
    --dataloader_in_order false
    --skip_memory_metrics false
    --do_train true
    --do_eval true
""")
# They need other hardware, a tracker or a compiler, or change the whole process, so they are only parsed here.
PASSED_ON = cases("""
    --fp16 true
    --tf32 false
    --torch_compile true
    --torch_compile_backend eager
    --torch_compile_mode default
    --trackio_space_id a/b
    --trackio_bucket_id a/b
    --trackio_static_space_id a/b
    --full_determinism true
    --hub_model_id a/b
    --local_rank -1
""")
TESTED_BY_NAME = (
    "output_dir resume_from_checkpoint report_to dataloader_drop_last enable_jit_checkpoint accelerator_config "
    "hub_token ddp_backend debug eval_on_start include_num_input_tokens_seen"
)
FIELDS = {field.name for field in fields(TrainingArguments) if field.init}


def present(group):
    return [pytest.param(flags, id=name) for name, flags in group.items() if name in FIELDS]


def has_arrived(arguments, flags):
    found = getattr(arguments, flags[0][2:])
    try:
        wanted = json.loads(flags[1])
    except ValueError:
        wanted = flags[1]
    return found == wanted


def test_no_field_is_forgotten():
    groups = (REFUSED, IDLE, CHANGE_THE_WEIGHTS, LEAVE_THE_WEIGHTS, PASSED_ON, TESTED_BY_NAME.split())
    assert not FIELDS.difference(*groups)


@pytest.mark.parametrize("flags", present(REFUSED))
def test_refused(flags):
    with pytest.raises(SixvotesError, match=flags[0]):
        parse_settings(flags)


@pytest.mark.parametrize("flags", present(IDLE))
def test_named_as_idle(flags, caplog):
    parse_settings([*flags, "--max_steps", "4"])
    assert f"{flags[0]} has no effect" in caplog.text


@pytest.fixture
def weights(make_trainer, tmp_path, known={}):  # noqa: B006  (the plain run is shared)
    def train(*lines):
        flags = tuple(word for line in lines for word in line)
        if flags not in known:
            trainer = make_trainer("--tasks", "task1", "--output_dir", tmp_path / str(len(flags)), *flags)
            assert [line for line in lines if line and not has_arrived(trainer.args, line)] == []
            trainer.train()
            known[flags] = torch.cat([own.detach().flatten() for own in trainer.model.parameters()])
        return known[flags]

    return train


@pytest.mark.parametrize("flags", present(CHANGE_THE_WEIGHTS))
def test_changes_the_weights(flags, weights):
    assert not torch.equal(weights(flags), weights(flags[2:]))


# Each group would hide or contradict a field of the others. All remaining fields share one run.
APART = [
    ["eval_strategy", "gradient_checkpointing", "gradient_checkpointing_kwargs", "logging_strategy", "save_only_model"],
    ["save_strategy", "prediction_loss_only"],
    ["load_best_model_at_end"],
]


@pytest.mark.parametrize("names", [*APART, sorted(set(LEAVE_THE_WEIGHTS).difference(*APART))], ids=lambda own: own[0])
def test_reaches_the_trainer_and_leaves_the_weights(names, weights):
    lines = [LEAVE_THE_WEIGHTS[name] for name in names if name in FIELDS]
    assert torch.allclose(weights(*lines), weights(), atol=1e-6)


@pytest.mark.parametrize("flags", present(PASSED_ON))
def test_passed_on(flags):
    assert has_arrived(parse_settings(flags).trainer, flags)


def test_the_fields_that_need_more_than_a_value(make_trainer, tmp_path):
    flags = ["--dataloader_drop_last", "--eval_on_start", "--include_num_input_tokens_seen"]
    trainer = make_trainer(
        *flags, "--per_device_train_batch_size", 7, "--accelerator_config", '{"even_batches": false}'
    )
    assert len(trainer.get_train_dataloader()) == len(trainer.train_dataset) // 7
    assert not trainer.accelerator.even_batches
    trainer.train()
    assert "eval_loss" in trainer.state.log_history[0] and trainer.state.num_input_tokens_seen
    assert trainer.args.output_dir == str(tmp_path / "run")
    for flags in (["--report_to", "nowhere"], ["--debug", "nonsense"], ["--resume_from_checkpoint", "nowhere"]):
        with pytest.raises(SixvotesError, match=flags[1]):
            make_trainer(*flags)


def test_the_choices_of_pooling_are_the_models(cli):
    cli("train", "--pooling", "other").refused(", ".join(POOLINGS))


def test_a_schedule_without_validation_is_named_as_idle(caplog):
    parse_settings(["--eval_strategy", "steps", "--validation", "none"])
    assert "--eval_strategy has no effect" in caplog.text
