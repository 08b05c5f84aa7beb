"""What each engine build wants on its command line, and what its output means."""
