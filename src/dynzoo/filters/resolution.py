"""How finely the backward filter holds its cells: at each accuracy, and in each place."""

import math
from typing import NamedTuple

from dynzoo.filters.attractor import mean_density
from dynzoo.filters.branches import (
    EPSILON,
    Domain,
)
from dynzoo.filters.dynamics import Row
from dynzoo.filters.observation import sharpness
from dynzoo.jit import Array, inline, routine

RESOLUTION = 8.0  # however wide the noise, this share of the domain or the attractor matters
NARROWEST_PANEL = 1e5  # in float64 steps: below it, rounding spoils the polynomial
STEERING_DEPTH = 14.0  # at accuracy 0. What it drops is worth about 0.001 nats in 10,000 rows
TRANSIENT = 200  # rows by which an orbit is on a thin attractor, where panels are made exact


class Tolerances(NamedTuple):
    """Lengths are in units of what the data resolve, and shrink with the root of a cell's share."""

    depth: float  # nats below the total at which a cell is dropped
    lightest: float  # the same, as a share
    merge: float  # the gap below which lumps merge
    lump: float  # the half-width below which a panel becomes a lump
    widest: float  # the half-width that no lump exceeds, however light
    panel: float  # the error of log b in a panel
    density: float  # quadrature points for each nat of change
    budget: int  # cells beyond which the lengths are relaxed
    width: float  # of the domain
    finest: float  # the half-width that float64 still resolves


@inline
def merge_gap(rows: int) -> float:
    """An orbit comes within about 1 / rows of a turning point, and 1 / rows^2 of its value."""
    return 0.003 / ((rows + 30.0) * (1.0 + rows / 1500.0))


@routine
def tolerances(
    accuracy: int, depth: float, rows: int, domain: Domain, thin_attractor: bool
) -> Tolerances:
    """Errors add up over the rows, and the posterior narrows, so longer series are held tighter."""
    tighten = 0.05**accuracy
    width = min(domain[1] - domain[0], domain[4] - domain[3])
    depth = max(18.0 * 1.8**accuracy if accuracy else STEERING_DEPTH, depth)
    return Tolerances(
        depth,
        math.exp(-depth),
        tighten * merge_gap(rows),
        tighten * 2e-3,
        0.2 * 0.4**accuracy,
        tighten**0.7 * 3.0 / ((min(rows, TRANSIENT) if thin_attractor else rows) + 200.0),
        1.0 + accuracy,
        128 * 4**accuracy,
        width,
        2.0 * EPSILON * min(max(abs(domain[0]), abs(domain[1])), max(-domain[3], domain[4])),
    )


@inline
def relax(tol: Tolerances, slack: float) -> Tolerances:
    merge = tol.merge * slack
    return Tolerances(
        tol.depth,
        tol.lightest,
        merge,
        max(tol.lump, min(merge, tol.lump * slack)),
        max(tol.widest, merge),
        max(tol.panel, min(merge, 0.1)),
        tol.density,
        tol.budget,
        tol.width,
        tol.finest,
    )


@inline
def importance(
    x: float, half: float, row: Row, tol: Tolerances, quantiles: Array
) -> tuple[float, float]:
    """The WEIGHT and SHARPNESS of a cell."""
    density = mean_density(quantiles, x, half) if len(quantiles) else 0.0
    weight = 1.0 + density * tol.width
    return weight, sharpness(x, row, False) + (RESOLUTION * (density + 1.0 / tol.width)) ** 2


@inline
def is_lump(half: float, share: float, sharp: float, tol: Tolerances) -> bool:
    extent = half * half * sharp
    light = extent * share < tol.lump**2 or half < NARROWEST_PANEL * tol.finest
    return extent < tol.widest**2 and light
