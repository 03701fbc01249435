"""Slow, plain ways to the answers that the filters give. They share no code with the package."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp, softmax


def brute_force(step, y, sigma, low, high, *, log_prior=None, observe=None, points=400_000):
    """log p(y) of a deterministic map, by the midpoint rule over the first state."""
    x = low + (high - low) * (np.arange(points) + 0.5) / points
    total = np.zeros(points) if log_prior is None else log_prior(x) + np.log(high - low)
    with np.errstate(all="ignore"):
        for k, value in enumerate(y):
            if not np.isnan(value):
                mean = x if observe is None else observe(x)
                total -= 0.5 * ((value - mean) / sigma) ** 2 + np.log(sigma * np.sqrt(2 * np.pi))
            x = step(x, k)
    return logsumexp(np.nan_to_num(total, nan=-np.inf)) - np.log(points)


def dense_grid(step, y, sigma, tau, edges, first, *, observe=None):
    """A forward filter with a full transition matrix. `first` is a frozen SciPy prior or a point.

    Returns each row's predictive term, and the states' smoothed means and variances.
    """
    x, width = 0.5 * (edges[1:] + edges[:-1]), np.diff(edges)
    if np.isscalar(first):
        x, width = np.append(x, first), np.append(width, 0.0)
        mass = np.append(np.zeros(len(edges) - 1), 1.0)
    else:
        mass = np.diff(first.cdf(edges))
    means = x if observe is None else observe(x)
    fits = [np.ones(len(x)) if np.isnan(v) else stats.norm.pdf(v, means, sigma) for v in y]
    terms, filtered, moves = [], [], []
    for k, fit in enumerate(fits):
        terms.append(np.log(mass @ fit))
        filtered.append(mass * fit / (mass @ fit))
        targets = step(x, k)
        if not moves or not np.array_equal(targets, step(x, k - 1)):
            move = stats.norm.pdf(x, targets[:, None], tau) * width
        moves.append(move)
        mass = filtered[-1] @ move
    future, moments = np.ones(len(x)), []
    for k in reversed(range(len(y))):
        weights = filtered[k] * future / (filtered[k] @ future)
        moments.append((weights @ x, weights @ x**2 - (weights @ x) ** 2))
        future = moves[k - 1] @ (fits[k] * future)
        future /= future.max()
    return np.array(terms), *np.array(moments[::-1]).T


def dense_gaussian(matrices, mean, cov, y, diffuse=False):
    """All states and rows as one Gaussian. Returns log p(y), and the states' mean and covariance.

    A diffuse first state has a flat prior of height (2 pi)^(states / 2), less its 2 pi terms.
    """
    transition, observation = (np.atleast_2d(matrices[k]) for k in ("transition", "observation"))
    (columns, size), rows = observation.shape, len(y)
    powers = [np.linalg.matrix_power(transition, k) for k in range(rows)]
    spread = np.block([[powers[i - j] * (j <= i) for j in range(rows)] for i in range(rows)])
    drift = np.broadcast_to(matrices.get("state_offset", 0.0), size)
    shocks = np.kron(np.eye(rows), np.atleast_2d(matrices["state_cov"]))
    shocks[:size, :size] = cov
    state_mean = spread @ np.concatenate([np.broadcast_to(mean, size), *[drift] * (rows - 1)])
    state_cov = spread @ shocks @ spread.T
    seen = ~np.isnan(np.ravel(y))
    loading = np.kron(np.eye(rows), observation)[seen]
    noise = np.kron(np.eye(rows), np.atleast_2d(matrices["observation_cov"]))[seen][:, seen]
    offset = np.tile(np.broadcast_to(matrices.get("observation_offset", 0.0), columns), rows)[seen]
    residual = np.ravel(y)[seen] - loading @ state_mean - offset
    y_cov = loading @ state_cov @ loading.T + noise
    gain = np.linalg.solve(y_cov, loading @ state_cov).T
    total = stats.multivariate_normal(cov=y_cov).logpdf(residual)
    state_mean, state_cov = state_mean + gain @ residual, state_cov - gain @ loading @ state_cov
    if diffuse:
        design = loading @ spread[:, :size]
        information = design.T @ np.linalg.solve(y_cov, design)
        first = np.linalg.solve(information, design.T @ np.linalg.solve(y_cov, residual))
        total += 0.5 * (first @ information @ first - np.linalg.slogdet(information / 2 / np.pi)[1])
        effect = spread[:, :size] - gain @ design
        state_mean = state_mean + effect @ first
        state_cov = state_cov + effect @ np.linalg.solve(information, effect.T)
    return total, state_mean.reshape(rows, size), state_cov


def finite_differences(function, point, step=1e-6):
    shifts = step * np.eye(len(point))
    return np.array([function(point + h) - function(point - h) for h in shifts]) / (2 * step)


def quadrature(log_density, axes):
    """The log integral over the cells between these edges, and each axis's marginal weights."""
    middles = [0.5 * (edges[1:] + edges[:-1]) for edges in axes]
    mesh = np.stack(np.meshgrid(*middles, indexing="ij"), axis=-1)
    values = log_density(mesh.reshape(-1, len(axes))).reshape(mesh.shape[:-1])
    values = values + sum(np.meshgrid(*(np.log(np.diff(edges)) for edges in axes), indexing="ij"))
    others = [tuple(set(range(len(axes))) - {i}) for i in range(len(axes))]
    return logsumexp(values), [softmax(values).sum(axis=each) for each in others]


def refined(log_density, edges):
    """Halve every cell that holds over a thousandth of the mass, and its neighbours, repeatedly."""
    for _ in range(12):
        _, (weights,) = quadrature(log_density, [edges])
        heavy = np.convolve(weights > 1e-3, [1, 1, 1], "same") > 0
        edges = np.union1d(edges, 0.5 * (edges[1:] + edges[:-1])[heavy])
    return edges


def distance(draws, edges, weights):
    """The largest gap between the draws' distribution function and that of `quadrature`."""
    below = np.searchsorted(np.sort(np.ravel(draws)), edges[1:]) / np.size(draws)
    return np.abs(below - np.cumsum(weights)).max()
