"""From a log to what a model has learned, and the file that keeps it."""
