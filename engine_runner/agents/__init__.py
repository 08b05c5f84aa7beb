"""Oh My Pi and other clients: their files and their settings."""
