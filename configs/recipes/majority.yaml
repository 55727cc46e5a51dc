# Always the training set's commonest class. To fine-tune on majority labels, pass --heads hard to another recipe.
architecture: majority
heads: hard
