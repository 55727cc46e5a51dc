"""The ways to run a model. `storage/formats.py` lists them, and one is imported only when it is used."""
