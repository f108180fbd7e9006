"""What can be asked of a fit."""
