"""Tasks of several steps that the window and the terminal both render."""
