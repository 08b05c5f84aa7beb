"""Model files and installed engines."""
