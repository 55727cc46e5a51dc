from .embedding_rows import add_emoji  # MOVED

__all__ = ["add_emoji"]  # MOVED
