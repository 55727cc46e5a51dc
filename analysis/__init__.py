"""Reports on data and on runs."""
