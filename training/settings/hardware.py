from .arguments import fp32_as as fp32_as  # MOVED
