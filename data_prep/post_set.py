from .posts import PostSet as PostSet  # MOVED
