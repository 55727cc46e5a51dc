"""Gold labels, the official metrics and decoding, in numpy. Start with `scheme.py`, which defines the words they share.

`evaluate` copies some of these files out of the package, so they import nothing of sixvotes but their siblings.
"""
