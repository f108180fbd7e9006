"""Plots, each a function that returns a Matplotlib figure."""
