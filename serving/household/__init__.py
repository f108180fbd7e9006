"""The ranking stage of `household`, which reorders what its generative model predicts."""
