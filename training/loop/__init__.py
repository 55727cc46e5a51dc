"""The Trainer, its batches, its checkpoints and its progress."""
