"""The commands. They parse and render; the work is in flows and in the runner."""
