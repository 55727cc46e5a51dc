"""What a device can do. A GPU is known by its compute capability: 7.5 for a T4, 8 from Ampere on."""

import re
from pathlib import Path

import torch

from ...errors import SixvotesError
from ...storage.checkpoints import read_object
from ...storage.formats import SAFETENSORS


def cpu_has_bf16() -> bool:
    """Return whether the CPU has bf16 instructions; emulating them is slow. ATEN_CPU_CAPABILITY can rule them out."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_avx512_bf16_supported()


def nvidia_capability(device: torch.device | None = None) -> tuple[int, int] | None:
    """Return the compute capability of this GPU, or else of the current one. Anything but an NVIDIA GPU gives None."""
    if not torch.cuda.is_available() or torch.version.hip or (device and device.type != "cuda"):
        return None
    return torch.cuda.get_device_capability(device)


def dtype_for(device: torch.device, folder: Path) -> torch.dtype | str:
    """Choose the precision in which to run the checkpoint in `folder`. `auto` is the one that it is stored in.

    A large model is stored in half precision. Many CPUs are slow in that, and a T4 only emulates bf16.
    """
    if device.type == "cpu":
        return torch.float32
    capability = nvidia_capability(device)
    emulates_bf16 = capability is not None and capability < (8, 0)
    if not emulates_bf16 or read_object(folder / "config.json").get("dtype") != "bfloat16":
        return "auto"
    fp32_bytes = 2 * sum(path.stat().st_size for path in folder.glob(SAFETENSORS))
    # Some encoders overflow in fp16, so it is only for those that would not fit otherwise.
    return torch.float32 if fp32_bytes < 0.8 * torch.cuda.get_device_properties(device).total_memory else torch.float16


def require_kernels(device: torch.device) -> None:
    """Refuse a GPU that torch has no kernels for, or the first step would fail with "no kernel image is available"."""
    capability = nvidia_capability(device)
    if not capability:
        return
    built_for = []
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list())):
        target = (int(major), int(minor))
        # Machine code (sm_86) runs on later cards of its own generation, and PTX (compute_86) on all later ones.
        if target <= capability and (kind == "compute" or target[0] == capability[0]):
            return
        built_for.append(target)
    if built_for:
        build = "for CUDA 12.6 (cu126)" if capability < min(built_for) else "for a newer CUDA"
        raise SixvotesError(
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)}, whose compute "
            f"capability is {capability[0]}.{capability[1]}. Install a build of torch {build}, choose another GPU, or "
            "use the CPU, with --use_cpu to train and --device cpu to predict."
        )
