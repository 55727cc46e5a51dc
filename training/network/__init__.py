"""The network before training: its encoder, its new parts, and which of them learn."""
