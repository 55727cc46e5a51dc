from .run_data import inherited_credit as inherited_credit  # MOVED
