"""How good a fit is: metrics, held-out events, diagnostics and comparisons."""
