"""The same as `sixvotes predict`, as a script for `accelerate launch` or `python`. sixvotes must be installed.

A post goes through these files, in this order:

- `commands/predict.py` has the flags, and `inference/job.py` works through the input in chunks.
- `inference/saved_model.py` finds the model, and loads it into one of `inference/backends/`.
- `inference/backends/batching.py` tokenizes the post, and splits a long one.
- `modeling/` is the network: an encoder, a pooling, and the heads that predict the panel's votes.
- `inference/answering.py` derives the labels, scores and actions from that prediction.
- `inference/output.py` writes them.
"""

import sys

from sixvotes.commands.main import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]]))
