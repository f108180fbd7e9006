"""Simple models to measure the others against. None needs JAX."""
