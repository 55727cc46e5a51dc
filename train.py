"""The same as `sixvotes train`, as a script that `accelerate launch` or `python` can start.

- `training/run.py` has the six steps of a run.
- `training/trainer.py` has `compute_loss` and `create_optimizer`.
- `modeling/losses.py` has the losses, and `modeling/modeling_sixvotes.py` the network.
- `training/optimization.py` has the layer-wise learning rate decay.
- `docs/model.md` maps the two papers to these files.
"""

import sys

from sixvotes.commands.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
