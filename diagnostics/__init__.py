"""Whether a fit can be trusted, and how it compares with others."""
