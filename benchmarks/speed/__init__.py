"""What the app itself costs. docs/development/performance.md has the figures."""
