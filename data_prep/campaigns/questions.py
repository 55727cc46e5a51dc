from .germs import SHARES as SHARES  # MOVED
from .germs import Filled as Filled  # MOVED
from .germs import Subtask as Subtask  # MOVED
