from .resampling import interval as interval  # MOVED
from .resampling import resample as resample  # MOVED
