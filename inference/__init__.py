"""Fitting models, and what can be asked of a fit."""
