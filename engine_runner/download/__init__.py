"""Parallel, resumable downloads that are hashed as they arrive. `fetch` is the way in."""
