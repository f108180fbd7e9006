"""Scripted experiments and benchmarks."""
