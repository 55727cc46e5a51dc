"""Prediction over a whole input: in chunks, on shards, resumable, and written in any format."""
