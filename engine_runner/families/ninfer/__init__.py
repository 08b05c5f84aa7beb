"""NInfer and its forks."""
