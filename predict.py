"""The same as `sixvotes predict`, as a script that `accelerate launch` or `python` can start."""

import sys

from sixvotes.commands.main import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]]))
