"""The baselines of Shifat et al.: constant answers, TF-IDF models and LSTMs."""
