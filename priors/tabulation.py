"""A first state's prior as a table of its log density, which a kernel can integrate against."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dynzoo import graphs
from dynzoo.jit import Array
from dynzoo.priors.forms import draws_of

TOLERANCE = 5e-4  # in log density, midway between knots
NEGLIGIBLE = -30.0  # the log of a mass that needs no knots
FLOOR = -700.0  # stands for -inf in a hole of the support
MAX_KNOTS = 20_000


@lru_cache(maxsize=32)
def tabulate(distribution: Any, name: str) -> Array:
    """Knots `(x, log density)` between which the log density is linear. A uniform needs two."""
    x = pt.dscalar()
    function = graphs.batched([x], [pm.logp(distribution, x)])

    def log_density(points: Array) -> Array:
        values = function(len(points), points)[0]
        return np.where(np.isfinite(values), values, -np.inf)

    draws = draws_of(distribution, 1000, 0)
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
