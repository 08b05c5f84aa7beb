"""The three generation APIs. Each class reads one request and words the answer to it."""
