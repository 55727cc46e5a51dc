from .records import is_table as is_table  # MOVED
from .records import plain as plain  # MOVED
