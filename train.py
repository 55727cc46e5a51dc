"""The same as `sixvotes train`, as a script that `accelerate launch` or `python` can start."""

import sys

from sixvotes.commands.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
