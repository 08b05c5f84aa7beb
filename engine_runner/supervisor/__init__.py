"""The life of the local engine."""
