"""Methods that run a model's NumPyro declaration: stochastic variational inference and NUTS."""
