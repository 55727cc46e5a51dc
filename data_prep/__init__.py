"""Task definitions, readers, votes and run files. Nothing here imports torch."""
