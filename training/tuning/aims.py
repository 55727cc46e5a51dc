from .decisions import Aims as Aims  # MOVED
