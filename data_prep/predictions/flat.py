from ..flat_predictions import HASH as HASH  # MOVED
from ..flat_predictions import MARKS as MARKS  # MOVED
from ..flat_predictions import flat as flat  # MOVED
from ..flat_predictions import to_dataframe as to_dataframe  # MOVED
