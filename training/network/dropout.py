from .cpu_kernels import CpuDropout  # MOVED
from .layers import remove_dropout  # MOVED

__all__ = ["CpuDropout", "remove_dropout"]  # MOVED
