from .torch_backend import HeadPredictor as HeadPredictor  # MOVED
from .torch_backend import head_outputs as head_outputs  # MOVED
from .torch_backend import read_forecasts as read_forecasts  # MOVED
