from ..runs import Run as Run  # MOVED
