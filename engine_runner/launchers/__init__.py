"""How an engine is run: spawn, read its output, stop."""
