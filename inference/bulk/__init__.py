"""Prediction over a whole input: in windows, on shards, resumable, and written in any format."""
