"""The `sixvotes` command, one module per subcommand: arguments and wiring, no logic."""
