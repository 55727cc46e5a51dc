from .saved_model import SeenPosts as SeenPosts  # MOVED
