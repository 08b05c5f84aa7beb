"""What each kind of engine wants on its command line, and what its output means."""
