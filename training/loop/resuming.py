from .checkpoints import check_same_data, check_same_settings  # MOVED

__all__ = ["check_same_data", "check_same_settings"]  # MOVED
