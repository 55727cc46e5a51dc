# Always the training set's rarest class.
architecture: minority
heads: hard
