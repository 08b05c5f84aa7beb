"""YAML: reading it within limits, and changing it without losing a byte of the user's."""
