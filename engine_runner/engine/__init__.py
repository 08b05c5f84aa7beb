"""One supervised engine."""
