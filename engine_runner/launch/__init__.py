"""From the settings to a running process."""
