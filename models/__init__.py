"""Each model's priors, declaration and scoring."""
