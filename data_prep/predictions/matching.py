from ..runs import matched as matched  # MOVED
