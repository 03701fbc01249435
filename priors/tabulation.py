"""A first state's prior as a table, of its log density or of its quantiles, for a kernel."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from scipy.interpolate import CubicHermiteSpline
from scipy.special import ndtri

from dynzoo import graphs
from dynzoo.jit import Array
from dynzoo.priors.forms import draws_of

TOLERANCE = 5e-4  # in log density, midway between knots
NEGLIGIBLE = -30.0  # the log of a mass that needs no knots
FLOOR = -700.0  # stands for -inf in a hole of the support
MAX_KNOTS = 20_000


@lru_cache(maxsize=32)
def _log_density(distribution: Any, logarithm: bool) -> Callable[[Array], Array]:
    x = pt.dscalar()
    graph = pm.logp(distribution, pt.exp(x)) + x if logarithm else pm.logp(distribution, x)
    function = graphs.batched([x], [graph])

    def log_density(points: Array) -> Array:
        values = function(len(points), points)[0]
        return np.where(np.isfinite(values), values, -np.inf)

    return log_density


@lru_cache(maxsize=32)
def tabulate(distribution: Any, name: str, logarithm: bool) -> Array:
    """Knots `(x, log density)` between which the log density is linear. A uniform needs two.

    With `logarithm`, x is the logarithm of the state.
    """
    log_density, draws = _log_density(distribution, logarithm), draws_of(distribution, 1000, 0)
    if logarithm:
        if (draws < 0).any():
            raise ValueError(
                f"Lognormal noise needs positive states, but the prior of {name} reaches below 0."
            )
        draws = np.log(np.maximum(draws, 1e-300))
    knots = np.unique(np.quantile(draws, np.linspace(0, 1, 33), method="nearest"))
    knots = knots[np.isfinite(log_density(knots))]
    if len(knots) < 2:
        raise ValueError(
            f"The prior of the first state {name} must be a proper distribution with a spread, "
            "such as pm.Normal.dist(0, 10), or a number."
        )
    spread = np.median(np.abs(draws - np.median(draws)))
    tails = [_tail(log_density, knots[end], side * spread) for end, side in ((0, -1), (-1, 1))]
    knots = np.unique(np.concatenate([knots, *tails]))
    while True:
        values = np.maximum(log_density(knots), FLOOR)
        middles = 0.5 * (knots[:-1] + knots[1:])
        exact = np.maximum(log_density(middles), FLOOR)
        mass = np.max([values[:-1], exact, values[1:]], axis=0) + np.log(np.diff(knots))
        bent = np.abs(exact - 0.5 * (values[:-1] + values[1:])) > TOLERANCE
        refined = np.union1d(knots, middles[bent & (mass > NEGLIGIBLE)])
        if len(refined) == len(knots) or len(refined) > MAX_KNOTS:
            break
        knots = refined
    slopes = np.diff(values) / np.diff(knots)
    corners = np.concatenate([[True], slopes[:-1] != slopes[1:], [True]])
    return np.column_stack([knots, values])[corners]


@lru_cache(maxsize=32)
def quantiles(distribution: Any, name: str, logarithm: bool, scores: tuple[float, ...]) -> Array:
    """Rows `(x, dx/dz)`, where x is as far into the prior as each z is into a standard normal."""
    knots = tabulate(distribution, name, logarithm)[:, 0]
    return _quantiles(_log_density(distribution, logarithm), knots, scores)


def quantiles_of_table(table: Array, scores: Any) -> Array:
    """The same from what `tabulate` gave."""
    return _quantiles(lambda x: np.interp(x, *table.T), table[:, 0], scores)


def _quantiles(log_density: Callable[[Array], Array], knots: Array, scores: Any) -> Array:
    # The scores run off to infinity at an edge of the support, so the knots crowd there.
    offsets = np.ptp(knots) * np.concatenate(
        [np.geomspace(1e-12, 0.02, 400), np.arange(1, 50) / 98]
    )
    knots = np.unique(np.concatenate([knots, knots[0] + offsets, knots[-1] - offsets]))
    nodes, weights = np.polynomial.legendre.leggauss(4)
    halves = 0.5 * np.diff(knots)[:, None]
    heights = log_density((knots[:-1, None] + halves * (1 + nodes)).ravel()).reshape(-1, len(nodes))
    masses = (np.exp(heights) * halves) @ weights
    total = masses.sum()
    below, above = np.cumsum(masses)[:-1] / total, np.cumsum(masses[::-1])[-2::-1] / total
    z, x = np.where(below < 0.5, ndtri(below), -ndtri(above)), knots[1:-1]
    with np.errstate(all="ignore"):
        slopes = total * np.exp(stats.norm.logpdf(z) - log_density(x))
    usable = np.flatnonzero(np.isfinite(z) & np.isfinite(slopes))
    usable = usable[np.unique(z[usable].round(6), return_index=True)[1]]
    spline = CubicHermiteSpline(z[usable], x[usable], slopes[usable])
    inside = np.clip(scores, *spline.x[[0, -1]])
    return np.column_stack([spline(inside), np.maximum(spline(inside, 1), 0.0)])


def _tail(log_density: Callable[[Array], Array], start: float, step: float) -> Array:
    """Knots from `start` outwards, until the support ends or no mass is left."""
    distances = step * 2.0 ** np.arange(-2, 64, 0.5)
    points = np.concatenate([[start], start + distances])
    values = log_density(points)
    last = int(np.argmax(np.append(values[1:] + np.log(np.abs(distances)) < NEGLIGIBLE, True)))
    if last + 1 == len(points) or np.isfinite(values[last + 1]):
        return points[: last + 2]
    inside, outside = points[last], points[last + 1]
    for _ in range(12):
        trials = np.linspace(inside, outside, 65)
        edge = max(int(np.argmin(np.isfinite(log_density(trials)))), 1)
        inside, outside = trials[edge - 1], trials[edge]
    return np.append(
        points[: last + 1],
        0.0 if inside * outside <= 0 and np.isfinite(log_density(np.zeros(1))[0]) else inside,
    )
