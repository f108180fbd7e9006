"""The collapsed Gibbs sampler."""
