"""A grid of training runs, and its table."""
