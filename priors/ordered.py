"""A prior restricted to rising values: normalised, and in order when it is drawn from too.

Where the entries share one law, sorting a draw is exact and the region holds 1 / count! of the
mass. Otherwise a draw is the first of many candidates that is in order, and the mass is integrated.
"""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import _change_dist_size, change_dist_size
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform
from pytensor.tensor.random.op import RandomVariable

from dynzoo import graphs
from dynzoo.jit import Array
from dynzoo.priors.forms import Prior, draws_of

LEAST_MASS = 1e-3  # below this, most of what a prior says lies outside the ordered region
CERTAINTY = 30.0  # all candidates are out of order with a chance of exp(-CERTAINTY)
CENTRE_DRAWS, KNOTS, MASS_DRAWS = 100, 4000, 400_000


class OrderedRV(SymbolicRandomVariable):
    """Rows whose first entries rise. Its inputs are the plain law, candidates, and the log mass."""

    centre: Array
    transform: Transform
    _print_name = ("Ordered", r"\operatorname{Ordered}")

    def dist_params(self, node: Any) -> tuple[Any, ...]:
        return (node.inputs[0],)


class RisingTransform(Transform):
    """Frees each entry from its bounds. In the first column, the row before is one of them."""

    name = "ordered"

    def __init__(self, lows: Array, highs: Array) -> None:
        self.shape, self.ndim_supp = lows.shape, lows.ndim
        self.lows, self.highs = lows.reshape(len(lows), -1), highs.reshape(len(lows), -1).copy()
        # An entry must leave room for all those after it.
        self.highs[:, 0] = np.minimum.accumulate(self.highs[::-1, 0])[::-1]

    def _bounds(self, row: int, column: int, natural: list[Any]) -> tuple[Any, Any]:
        low, high = (
            pt.constant(each, dtype="float64") if np.isfinite(each) else None
            for each in (self.lows[row, column], self.highs[row, column])
        )
        if row and not column:
            before = natural[(row - 1) * self.lows.shape[1]]
            implied = self.lows[row, 0] <= self.lows[:row, 0].max()
            low = before if implied else pt.maximum(before, low)
        return low, high

    def forward(self, value: Any, *_: Any) -> Any:
        natural, free = [value[index] for index in np.ndindex(self.shape)], []
        for x, (row, column) in zip(natural, np.ndindex(self.lows.shape), strict=True):
            low, high = self._bounds(row, column, natural)
            above = 0.0 if low is None else pt.log(x - low)
            below = 0.0 if high is None else pt.log(high - x)
            free.append(x if low is None and high is None else above - below)
        return pt.stack(free).reshape(self.shape)

    def _constrain(self, value: Any) -> tuple[Any, Any]:
        natural: list[Any] = []
        slopes = pt.constant(0.0, dtype="float64")
        for index, place in zip(np.ndindex(self.shape), np.ndindex(self.lows.shape), strict=True):
            z, (low, high) = value[index], self._bounds(place[0], place[1], natural)
            if low is None:
                x, slope = (z, 0.0) if high is None else (high - pt.exp(-z), -z)
            elif high is None:
                x, slope = low + pt.exp(z), z
            else:
                x = low + (high - low) * pt.sigmoid(z)
                slope = pt.log(high - low) - pt.softplus(z) - pt.softplus(-z)
            natural.append(x)
            slopes += slope
        return pt.stack(natural).reshape(self.shape), slopes

    def backward(self, value: Any, *_: Any) -> Any:
        return self._constrain(value)[0]

    def log_jac_det(self, value: Any, *_: Any) -> Any:
        return self._constrain(value)[1]


def ordered(prior: Prior, name: str, shape: tuple[int, ...]) -> Prior:
    """Restrict a distribution to where its entries rise, or those of its first column."""
    law, alike = prior.value, _entries_are_alike(prior.value)
    law = change_dist_size(law, shape[: len(shape) - law.ndim], expand=True)
    if not (alike or prior.stands_alone):
        raise ValueError(
            f"The prior of {name} differs by regime and depends on variables of the model, so it "
            "cannot be normalised once it is ordered. Give one distribution for all regimes, or "
            "an ordered variable of your model."
        )
    if np.isnan(draws_of(law, 1, 0)).any():
        raise ValueError(
            f"The prior of {name} is improper, which leaves a regime without data undetermined. "
            "Use a proper one, such as pm.Normal.dist(0, 10)."
        )
    mass = 1 / math.factorial(shape[0]) if alike else _ordered_mass(law)
    if not alike and mass < LEAST_MASS:
        raise ValueError(
            f"The regimes are numbered by rising {name}, but its prior is in that order with a "
            f"chance of only {mass:.2g}. List the regimes from low to high, or give one "
            "distribution for all of them."
        )
    count = 1 if alike else math.ceil(CERTAINTY / mass)
    outer = [law, change_dist_size(law, (count,), expand=True), pt.constant(np.log(mass))]
    inner = [each.type() for each in outer]
    keys = inner[1] if len(shape) == 1 else inner[1][..., 0]
    if alike:
        drawn = inner[1][0][pt.argsort(keys[0])]
    else:
        drawn = inner[1][pt.argmax(pt.all(keys[:, 1:] > keys[:, :-1], axis=1).astype("int64"))]
    op = OrderedRV(inner, [pt.specify_shape(drawn, shape)], ndim_supp=len(shape))
    op.transform, op.centre = RisingTransform(*_support(law, shape)), _median(law, alike, mass)
    return Prior("distribution", op(*outer), prior.stands_alone, prior.scale)


def _entries_are_alike(law: Any) -> bool:
    op = law.owner.op
    if not law.ndim:
        return True
    if not isinstance(op, RandomVariable) or op.ndim_supp:
        return False
    params = op.dist_params(law.owner)
    return all(each.ndim < law.ndim or each.type.shape[0] == 1 for each in params)


def _first_column(draws: Array) -> Array:
    return draws if draws.ndim == 2 else draws[..., 0]


def _rising(draws: Array) -> np.ndarray:
    return np.all(np.diff(_first_column(draws), axis=1) > 0, axis=1)


def _median(law: Any, alike: bool, mass: float) -> Array:
    draws = draws_of(law, CENTRE_DRAWS if alike else math.ceil(CENTRE_DRAWS / mass), 0)
    return np.median(np.sort(draws, axis=1) if alike else draws[_rising(draws)], axis=0)


def _ordered_mass(law: Any) -> float:
    """P(x[0] < x[1] < ...), by integrating over one entry after another if they are independent."""
    draws = _first_column(draws_of(law, KNOTS, 0))
    reach = np.linspace(draws.min(axis=0), draws.max(axis=0), KNOTS)
    knots = np.unique([draws, reach + 2 * (reach - reach.mean(axis=0))])
    x = pt.dscalar()
    try:
        log_cdf = pm.logcdf(law, pt.full(law.type.shape, x))
    except NotImplementedError:
        return float(_rising(draws_of(law, MASS_DRAWS, 0)).mean())
    cdfs = _first_column(np.exp(graphs.batched([x], [log_cdf])(len(knots), knots)[0]))
    chance = np.ones(len(knots) + 2)  # that the entries so far rise and lie below each knot
    for cdf in cdfs.T:
        cells = np.diff(cdf, prepend=0.0, append=1.0)
        chance = np.append(0.0, np.cumsum(cells * (chance[1:] + chance[:-1]) / 2))
    return float(chance[-1])


def _support(law: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The bounds of each entry, read off PyMC's transform. One that is random counts as none."""
    transform, far = _default_transform(law.owner.op, law), np.full(shape, np.inf)
    if transform is None or transform.ndim_supp:
        return -far, far
    ends = [transform.backward(pt.constant(end), *law.owner.inputs) for end in (-far, far)]
    first, second = np.sort(np.stack(graphs.draw(ends, 2, 0), axis=1), axis=1)
    lows, highs = np.where(first == second, first, [-far, far])
    return lows, highs


@_logprob.register(OrderedRV)
def _log_density(
    op: OrderedRV, values: list[Any], law: Any, _: Any, log_mass: Any, **__: Any
) -> Any:
    keys = values[0] if law.ndim == 1 else values[0][:, 0]
    total = pm.logp(law, values[0]).sum() - log_mass
    return pt.switch(pt.all(keys[1:] >= keys[:-1]), total, -np.inf)


@_support_point.register(OrderedRV)
def _centre(op: OrderedRV, variable: Any, *_: Any) -> Any:
    return pt.constant(op.centre)


@_default_transform.register(OrderedRV)
def _transform(op: OrderedRV, variable: Any) -> Transform:
    return op.transform


@_change_dist_size.register(OrderedRV)
def _copy(op: OrderedRV, variable: Any, new_size: Any, expand: bool = False) -> Any:
    if len(new_size):
        raise NotImplementedError("Ordered is the law of one array, not of several.")
    *laws, log_mass = variable.owner.inputs
    return op(*(change_dist_size(each, (), expand=True) for each in laws), log_mass)
