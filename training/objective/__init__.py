"""What each head learns from, and the loss."""
