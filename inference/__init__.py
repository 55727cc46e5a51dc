"""From a saved model to answers. Start with `load_predictor` in `saved_model.py`, and with `predictor.py`."""
