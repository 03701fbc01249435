"""Importance weights, given as logarithms."""

import numpy as np
from scipy.special import softmax

from dynzoo.jit import Array


def effective_share(log_weights: Array) -> float:
    """Kish's effective sample size, as a share of the sample."""
    return float(1.0 / (np.sum(softmax(log_weights) ** 2) * log_weights.size))


def resample(log_weights: Array, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling. The indices come in order, so that copies stay side by side."""
    cumulative = np.cumsum(softmax(log_weights))
    marks = (np.arange(len(cumulative)) + rng.random()) / len(cumulative) * cumulative[-1]
    return np.searchsorted(cumulative, marks, side="right")
