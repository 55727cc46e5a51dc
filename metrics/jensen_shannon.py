from .outcomes import nearest_shares as nearest_shares  # MOVED
