"""Which posts a person should look at, and the files in which they do."""
