"""What a run stores: its files, its folder, the posts that it has seen, and the rules for older files."""
