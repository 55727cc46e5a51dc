"""What to tell the user: their own mistake, or a full disk or lack of memory, however a library words it."""

import errno
import re

from ..errors import SixvotesError

_DISK = re.compile(r"No space left|Disk quota exceeded|not enough space|failed writing file|unexpected pos \d", re.I)
_MEMORY = re.compile(r"out of memory|can(no|')t allocate memory|not enough memory|failed to allocate|bad_alloc", re.I)
_NOT_IN_LIGHT_INSTALL = ("torch", "transformers", "accelerate", "datasets", "safetensors", "pandas", "openpyxl")

HOW_TO_CONTINUE = {
    "train": "The last whole checkpoint is kept: add --resume_from_checkpoint to continue from it.",
    "predict": "With --output, the finished rows are kept: repeat the command to continue.",
    "sweep": "The finished cells are kept: repeat the command to continue.",
}
_LESS_MEMORY = {
    "train": (
        "Lower --per_device_train_batch_size and raise --gradient_accumulation_steps to match, lower --max_length, "
        "or pass --activation_checkpointing or --lora_rank 16."
    ),
    "predict": "Use fewer models at once, --device cpu, or --backend onnx with an int8 export.",
}
HOW_TO_CONTINUE["distill"], _LESS_MEMORY["distill"] = HOW_TO_CONTINUE["train"], _LESS_MEMORY["train"]


def error_message(error: BaseException, command: str) -> str | None:
    """Return the message for an error, or None for a fault of the program, which deserves its traceback."""
    if isinstance(error, SixvotesError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name in _NOT_IN_LIGHT_INSTALL:
        return f"This needs {error.name}, which a light install lacks. Pass --backend onnx, or: pip install sixvotes"
    if isinstance(error, RecursionError):
        return "The input is nested too deeply."
    cause: BaseException | None = error
    while cause:
        if getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or _DISK.search(str(cause)):
            going_on = HOW_TO_CONTINUE.get(command, "")
            return f"The disk is full. Free some space, or write to another disk. {going_on}".strip()
        if isinstance(cause, MemoryError) or _MEMORY.search(str(cause)):
            remedy = _LESS_MEMORY.get(command, "Use a smaller input, or a machine with more.")
            return f"There is not enough memory. {remedy} {HOW_TO_CONTINUE.get(command, '')}".strip()
        cause = cause.__context__
    return str(error) if isinstance(error, OSError) else None
