"""The second paper's baselines: constant answers, TF-IDF models and LSTMs."""
