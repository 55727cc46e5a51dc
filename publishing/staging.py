from .run_folder import staged as staged  # MOVED
