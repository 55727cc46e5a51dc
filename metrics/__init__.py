"""Gold rules, the official metrics and decoding, in numpy."""
