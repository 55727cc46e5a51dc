from . import campaign_names as campaign_kinds  # MOVED
from .exist import medium_of as medium_of  # MOVED

__all__ = ["campaign_kinds", "medium_of"]  # MOVED
