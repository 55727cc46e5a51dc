"""From a table to posts and votes: which column holds what, and how its cells are read."""
