# Always the training set's commonest class.
architecture: majority
heads: hard
