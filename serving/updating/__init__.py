"""Changing a fit's log without a refit."""
