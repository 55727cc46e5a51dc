"""Arguments, losses, the Trainer, and what happens before and after it runs."""
