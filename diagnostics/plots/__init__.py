"""Plots. Each is a function that returns a Matplotlib figure."""

from .accounts import person_counts, profiles, timeline, topics
from .checks import calibration, predictive, scores
from .runs import elbo, progress, speed, traces, training

__all__ = [
    "calibration",
    "elbo",
    "person_counts",
    "predictive",
    "profiles",
    "progress",
    "scores",
    "speed",
    "timeline",
    "topics",
    "traces",
    "training",
]
