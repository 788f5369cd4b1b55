"""The `podsteps` command: argument parsing and printing."""
