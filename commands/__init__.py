"""The `sixvotes` command. Each subcommand is the module of its name, and is listed in `main.COMMANDS`.

Such a module has a function `run(flags)`, which gets the words that follow the subcommand. It parses them, calls the
rest of the package, and prints the result. Except in `train.py`, the module's docstring is shown by `--help`, so it is
written for users. `flags.py`, `judging.py` and `fitting.py` are no subcommands: they hold what several of those share.

Every subcommand keeps to these rules:

- A user's mistake is a `SixvotesError`, raised before anything slow. So modules that import torch are imported late.
- Results go to standard output, and everything else to the log. Hints on what to do next go only to a terminal.
- An output is locked before the work starts, as by `flags.writing` or `RunFolder.claimed`, and never replaces an input.
- Data from `-` or a pipe can be read only once, so a step that reads --data a second time needs a file.
- Flags and the keys of JSON output stay from one release to the next, which `tests/releases/` checks.
"""
