from ..data_sets import Download as Download  # MOVED
from ..data_sets import fetch as fetch  # MOVED
from ..data_sets import fetch_hub_dataset as fetch_hub_dataset  # MOVED
