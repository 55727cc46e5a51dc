from .backends.batching import MAX_CHARACTERS as MAX_CHARACTERS  # MOVED
from .backends.batching import Windows as Windows  # MOVED
