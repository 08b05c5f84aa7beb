"""The runner process: wiring and one handler for each operation."""
