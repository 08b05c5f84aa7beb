"""What the app keeps on disk, each format with its version."""
