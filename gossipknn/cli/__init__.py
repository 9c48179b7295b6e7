"""The command line. Commands import their work when called, so that `--help` starts at once."""
