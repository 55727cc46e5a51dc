"""The network and its tokenizer. Start with `modeling_sixvotes.py` and `heads.py`.

All files but this one, `losses.py` and `stock.py` are copied into each checkpoint, for `trust_remote_code`. So they
keep their names, import nothing of sixvotes but their siblings, and must also run under transformers 4.57.
"""
