"""Timings beside the fastest peers, in one run: tomotopy for sampling, and implicit for serving."""
