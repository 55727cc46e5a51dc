from .answering import fill_subtask as fill  # MOVED

__all__ = ["fill"]  # MOVED
