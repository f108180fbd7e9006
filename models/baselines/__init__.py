"""Simple models to measure the others against. They need NumPy and SciPy only."""
