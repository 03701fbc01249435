"""Reduce many weak summaries to a few strong ones, by regressing the parameters on them.

A distance over all the summaries is mostly their noise. The regression's predictions keep what they
say of the parameters, in at most as many numbers. These are measured in the regression's own error,
so a distance of 1 is about one posterior standard deviation, and a parameter of which the summaries
say nothing has no weight.
"""

from dataclasses import dataclass

import numpy as np

from dynzoo.jit import Array

LINEAR_RANGE = 3.0  # standard deviations beyond which a summary grows only as its logarithm
TRIMMED = 0.005  # of each parameter's values at either end, so that no wild draw rules the fit
REDUNDANT = 1e-9  # the share of the largest variance below which a direction is rounding
MOST_PAIRED = 8  # parameters up to which the product of each pair is predicted too
WEAKEST = 0.04  # the share of its variance that a direction must explain to be kept


@dataclass(frozen=True)
class Reduction:
    """A map from summaries to a few numbers, which are 0 for the data."""

    centre: Array
    scale: Array
    matrix: Array  # (summaries, kept), strongest first
    observed: Array

    def __call__(self, summaries: Array) -> Array:
        near, data = (_tamed(each, self.centre, self.scale) for each in (summaries, self.observed))
        return (near - data) @ self.matrix

    def distance(self, summaries: Array) -> Array:
        return np.linalg.norm(self(summaries), axis=-1)


def learn_reduction(positions: Array, summaries: Array, observed: Array) -> Reduction:
    """Fit the regression to simulations, in the form of canonical correlations."""
    count = len(positions)
    centre, scale = np.median(summaries, axis=0), spread_of(summaries)
    scale = np.where(scale > 0, scale, np.inf)
    features, whitening = _whitened(_tamed(summaries, centre, scale))
    if not features.size:
        return Reduction(centre, scale, np.zeros((len(observed), 1)), observed)
    targets = _whitened(_targets(positions))[0]
    directions, correlations, _ = np.linalg.svd(features.T @ targets / count, full_matrices=False)
    chance = min((np.sqrt(features.shape[1]) + np.sqrt(targets.shape[1])) ** 2 / count, 0.9)
    explained = np.clip((correlations**2 - chance) / (1 - chance), REDUNDANT, 1 - REDUNDANT)
    kept = np.clip(np.sum(explained > WEAKEST), 1, positions.shape[1])
    matrix = whitening @ (directions * np.sqrt(explained / (1 - explained)))[:, :kept]
    return Reduction(centre, scale, matrix, observed)


def spread_of(summaries: Array) -> Array:
    """Each one's standard deviation: from its quantiles, unless most of its values are equal."""
    low, high = np.quantile(summaries, [0.16, 0.84], axis=0)
    rounding = 1e-12 * np.maximum(np.abs(low), np.abs(high))
    spread = np.where(high - low > rounding, (high - low) / 2, summaries.std(axis=0))
    return np.where(spread > rounding, spread, 0.0)


def _tamed(summaries: Array, centre: Array, scale: Array) -> Array:
    return np.arcsinh((summaries - centre) / (LINEAR_RANGE * scale))


def _whitened(values: Array) -> tuple[Array, Array]:
    """Uncorrelated columns of variance 1, and the matrix that gives them."""
    centred = values - values.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(values))
    real = variances > REDUNDANT * variances[-1]
    matrix = axes[:, real] / np.sqrt(variances[real])
    return centred @ matrix, matrix


def _targets(positions: Array) -> Array:
    """Smooth functions of the parameters: a ridge may be curved, and a sign may be unknown.

    Ranks follow a noise that may be 0, whose logarithm has a long tail that no summary can see.
    """
    count, size = positions.shape
    values = np.clip(positions, *np.quantile(positions, [TRIMMED, 1 - TRIMMED], axis=0))
    values = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-300)
    ranks = positions.argsort(axis=0).argsort(axis=0) / count - 0.5
    first, second = np.triu_indices(size) if size <= MOST_PAIRED else np.diag_indices(size)
    return np.hstack([values, values**2, ranks, ranks[:, first] * ranks[:, second]])
