"""The code that travels with a checkpoint. Each file imports only its siblings."""
