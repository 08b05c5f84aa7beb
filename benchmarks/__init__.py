"""Measurements, each beside its reference. Run them from the checkout with `python -m benchmarks.NAME`."""
