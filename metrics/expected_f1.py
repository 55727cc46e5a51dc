from .outcomes import best_answers as best_answers  # MOVED
