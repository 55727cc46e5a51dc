from .losses import label_columns, padded  # MOVED

__all__ = ["label_columns", "padded"]  # MOVED
