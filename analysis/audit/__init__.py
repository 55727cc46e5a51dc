"""Where a model fails: HateCheck, and small changes to a post."""
