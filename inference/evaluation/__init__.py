"""Plain metrics, held-out events and convergence statistics."""
