"""The prove_* files try out built packages. build_scripts/package.py runs them; the suite does not."""
