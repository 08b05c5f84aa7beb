"""Downloads, model files and installed engines."""
