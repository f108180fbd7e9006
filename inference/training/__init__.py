"""Gradient training of the models that are not Bayesian."""
