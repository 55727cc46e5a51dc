from . import ADAPTER as ADAPTER  # MOVED
from . import SETTINGS as SETTINGS  # MOVED
from . import SHIPPED as SHIPPED  # MOVED
from . import detector_folder as detector_folder  # MOVED
from . import place_in_cache as place_in_cache  # MOVED
