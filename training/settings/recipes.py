from .applying import parse_settings as parse_settings  # MOVED
from .applying import resolve as resolve  # MOVED
from .applying import resolved_recipe as resolved_recipe  # MOVED
from .parsing import read_recipe as read_recipe  # MOVED
