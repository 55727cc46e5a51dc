"""The public data sets that sixvotes knows: where they are, how they are laid out, and whom they credit."""
