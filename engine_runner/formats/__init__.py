"""Readers and writers of file formats. They know nothing of the app's own files."""
