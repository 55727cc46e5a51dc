from .cells import Counts as Counts  # MOVED
from .cells import VoteReader as VoteReader  # MOVED
