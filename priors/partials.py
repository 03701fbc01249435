"""Priors on constrained vectors, built from partial correlations.

The coefficients of a stationary autoregression, and the entries of a correlation matrix, each
correspond one to one to partial correlations that range freely over (-1, 1). The variable is the
constrained vector, so it is what a user fixes and reads. Only the sampler sees the partials.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import _change_dist_size, change_dist_size
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform

from dynzoo.arguments import check_count, check_finite

# Vectors are lists of scalars here, which PyTensor fuses into one loop-free expression.
type Scalars = list[Any]


def stationary_coefficients(order: int, concentration: float = 1.0) -> Any:
    """A prior for the coefficients of an autoregression, under which it is always stationary.

    Parameters
    ----------
    order
        The number of coefficients.
    concentration
        Each partial autocorrelation is Beta(concentration, concentration), stretched over
        (-1, 1). At 1 it is uniform, and larger values draw it towards 0.

    Returns
    -------
    A distribution with the shape ``(order,)``, to use as a prior.

    Examples
    --------
    >>> import dynzoo as dz, pymc as pm
    >>> prior = dz.priors.stationary_coefficients(2)
    >>> float(pm.logp(prior, [0.7, 0.6]).eval(mode="FAST_COMPILE"))
    -inf
    """
    size, weight = check_count(order, "order"), _checked(concentration)
    return _from_partials(AUTOREGRESSION, pm.Beta.dist(weight, weight, shape=size))


def correlations(size: int, concentration: float = 2.0) -> Any:
    """The LKJ prior for the correlations among `size` quantities.

    Parameters
    ----------
    size
        The number of quantities.
    concentration
        At 1 every correlation matrix is equally likely, and larger values favour the identity.

    Returns
    -------
    A distribution of the entries below the diagonal, row by row: (1, 0), (2, 0), (2, 1) and so on.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.priors.correlations(3).type.shape
    (3,)
    """
    _, columns = np.tril_indices(check_count(size, "size", 2), -1)
    weights = _checked(concentration) + (size - 2 - columns) / 2
    return _from_partials(CORRELATION, pm.Beta.dist(weights, weights))


def _checked(concentration: Any) -> float:
    if check_finite(concentration, "concentration").ndim or concentration <= 0:
        raise ValueError(f"concentration must be a number above 0, not {concentration!r}.")
    return float(concentration)


@dataclass(frozen=True)
class Bijection:
    name: str
    from_partials: Callable[[Scalars], Scalars]
    to_partials: Callable[[Scalars], Scalars]
    # The Jacobian of `from_partials` is a product of powers of each 1 - r and 1 + r.
    powers: Callable[[int], tuple[np.ndarray, np.ndarray]]

    def log_jacobian(self, partials: Any, size: int) -> Any:
        below, above = self.powers(size)
        return pt.sum(below * pt.log1p(-partials) + above * pt.log1p(partials))


def _levinson(partials: Scalars) -> Scalars:
    phi: Scalars = []
    for r in partials:
        phi = [*(a - r * b for a, b in zip(phi, phi[::-1], strict=True)), r]
    return phi


def _levinson_inverse(phi: Scalars) -> Scalars:
    partials = []
    while phi:
        *phi, r = phi
        phi = [(a + r * b) / (1 - r * r) for a, b in zip(phi, phi[::-1], strict=True)]
        partials.append(r)
    return partials[::-1]


def _levinson_powers(size: int) -> tuple[np.ndarray, np.ndarray]:
    lags = np.arange(1.0, size + 1)
    return lags // 2, (lags - 1) // 2


def _side(pairs: int) -> int:
    return (1 + math.isqrt(1 + 8 * pairs)) // 2


def _vine(given: Scalars, inverse: bool = False) -> Scalars:
    """Fill a Cholesky factor row by row: a partial is an entry over the length left in its row."""
    root: list[Scalars] = [[1.0]]
    results: Scalars = []
    for i in range(1, _side(len(given))):
        row: Scalars = []
        left: Any = 1.0
        for j in range(i):
            explained = sum(a * b for a, b in zip(row, root[j], strict=False))
            value, reach = given[len(results)], left * root[j][j]
            partial = (value - explained) / reach if inverse else value
            results.append(partial if inverse else explained + reach * partial)
            row.append(partial * left)
            left = left * pt.sqrt(1 - partial * partial)
        root.append([*row, left])
    return results


def _vine_inverse(entries: Scalars) -> Scalars:
    return _vine(entries, inverse=True)


def _vine_powers(size: int) -> tuple[np.ndarray, np.ndarray]:
    powers = (_side(size) - 2 - np.tril_indices(_side(size), -1)[1]) / 2
    return powers, powers


AUTOREGRESSION = Bijection("Stationary", _levinson, _levinson_inverse, _levinson_powers)
CORRELATION = Bijection("Correlations", _vine, _vine_inverse, _vine_powers)


def _apply(function: Callable[[Scalars], Scalars], vector: Any, size: int) -> Any:
    return pt.stack(function([vector[i] for i in range(size)]))


class PartialsRV(SymbolicRandomVariable):
    """A constrained vector. Its input is the distribution of (1 + partials) / 2."""

    bijection: Bijection

    def dist_params(self, node: Any) -> tuple[Any, ...]:
        return tuple(node.inputs)


class PartialsTransform(Transform):
    """To the inverse hyperbolic tangents of the partials."""

    name = "partials"
    ndim_supp = 1

    def __init__(self, bijection: Bijection, size: int) -> None:
        self.bijection, self.size = bijection, size

    def forward(self, value: Any, *_: Any) -> Any:
        return pt.arctanh(_apply(self.bijection.to_partials, value, self.size))

    def backward(self, value: Any, *_: Any) -> Any:
        return _apply(self.bijection.from_partials, pt.tanh(value), self.size)

    def log_jac_det(self, value: Any, *_: Any) -> Any:
        partials = pt.tanh(value)
        return self.bijection.log_jacobian(partials, self.size) + pt.log1p(-(partials**2)).sum()


def _from_partials(bijection: Bijection, shares: Any) -> Any:
    inner = shares.type()
    vector = _apply(bijection.from_partials, 2 * inner - 1, shares.type.shape[0])
    op = PartialsRV([inner], [vector], ndim_supp=1)
    op.bijection = bijection
    op._print_name = (bijection.name, rf"\operatorname{{{bijection.name}}}")
    return op(shares)


@_logprob.register(PartialsRV)
def _log_density(op: PartialsRV, values: list[Any], shares: Any, **_: Any) -> Any:
    (size,) = shares.type.shape
    partials = _apply(op.bijection.to_partials, values[0], size)
    total = pm.logp(shares, (1 + partials) / 2).sum() - size * math.log(2)
    total -= op.bijection.log_jacobian(partials, size)
    return pt.switch(pt.all(pt.abs(partials) < 1), total, -np.inf)


@_support_point.register(PartialsRV)
def _centre(op: PartialsRV, variable: Any, shares: Any) -> Any:
    return pt.zeros(shares.type.shape)


@_default_transform.register(PartialsRV)
def _transform(op: PartialsRV, variable: Any) -> Transform:
    return PartialsTransform(op.bijection, variable.type.shape[0])


@_change_dist_size.register(PartialsRV)
def _copy(op: PartialsRV, variable: Any, new_size: Any, expand: bool = False) -> Any:
    if len(new_size):
        raise NotImplementedError(f"{op.bijection.name} is the law of one vector, not of several.")
    return op(change_dist_size(variable.owner.inputs[0], (), expand=True))
