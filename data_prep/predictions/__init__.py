"""Files of predictions, ours or anyone's."""
