"""What the app itself costs. `python -m benchmarks.speed` prints the table of docs/performance.md."""
