"""The ranking that `basket` and `household` share: signals, a shortlist, and a learned blend."""
