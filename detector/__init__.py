"""The ready-made sexism detector: a LoRA adapter that becomes an ordinary checkpoint on first use."""
