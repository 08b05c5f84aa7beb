"""The program that runs as `ninfer-serve`. Standard library only, and nothing of the product."""
