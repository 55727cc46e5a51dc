"""Why a post got its score, and what a model attends to."""
