from .records import parse_json as parse_json  # MOVED
from .table import KEY_COLUMN as KEY_COLUMN  # MOVED
