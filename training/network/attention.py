from .cpu_kernels import ATTENTION as NAME  # MOVED
from .cpu_kernels import use_cpu_attention  # MOVED

__all__ = ["NAME", "use_cpu_attention"]  # MOVED
