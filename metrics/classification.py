from .scores import f1_per_class as f1_per_class  # MOVED
