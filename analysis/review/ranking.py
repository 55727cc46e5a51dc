from ..review_lists import most_doubtful as most_doubtful  # MOVED
