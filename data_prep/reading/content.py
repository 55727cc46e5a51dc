from .formats import BLOCK_SIZE as BLOCK_SIZE  # MOVED
from .formats import Content as Content  # MOVED
