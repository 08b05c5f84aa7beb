"""The set-up wizard: a window over the same flows as the terminal's `setup`."""
