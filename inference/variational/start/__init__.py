"""A cheap first guess at topics, persons and hyperparameters, from which the guide is optimised."""
