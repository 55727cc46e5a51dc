"""One HTML page on a model and a data set."""
