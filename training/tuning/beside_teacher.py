from .validation import beside_teacher as beside_teacher  # MOVED
