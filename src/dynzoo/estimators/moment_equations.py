"""The method of moments for the quadratic map in symmetric noise.

With m1, m2, m3 the means of y, y**2, y**3 and c that of y[k] * y[k+1], stationarity gives::

    a        = (c + 2 m1 - 3 m1**2) / (3 m1 m2 - m3)
    sigma**2 = m2 - (1 - m1) / a

At a = 2 the invariant density is symmetric, and the first ratio is 0/0.
"""

from typing import Any

import numpy as np

from dynzoo import graphs
from dynzoo.estimators.estimate import Estimate, conclude
from dynzoo.jit import Array
from dynzoo.series import as_series
from dynzoo.systems import Linear, Map
from dynzoo.systems.nonlinear import Nonlinear

BLOCKS = 30  # of consecutive rows, which the jackknife leaves out in turn
FEWEST_PAIRS = 10
SIGNIFICANT = 4.0  # standard errors


def moments(system: Any, y: Any = None) -> Estimate:
    """Estimate ``a`` and ``sigma`` of ``x' = 1 - a * x**2`` from four moments of the data.

    Call it as ``moments(y)`` or ``moments(system, y)``. It is consistent, but where the moments'
    denominator cannot be told from 0, as at a = 2, it returns NaN and says so. So it does for
    ``sigma`` alone if the variance comes out negative.

    Parameters
    ----------
    system
        The quadratic map under any names, seen directly.
    y
        As for `dynzoo.models.berliner`. Pairs of rows that touch a gap are left out.

    Examples
    --------
    >>> import dynzoo as dz
    >>> data = dz.simulate(dz.systems.quadratic, {"a": 1.7, "sigma": 0.1}, n=50_000, random_seed=1)
    >>> {name: round(value, 1) for name, value in dz.estimators.moments(data["y"]).params.items()}
    {'a': 1.7, 'sigma': 0.1}
    """
    if y is None and isinstance(system, Nonlinear | Linear):
        raise TypeError("moments needs the data: call moments(y) or moments(system, y).")
    name, y = ("a", system) if y is None else (_parameter_of(system), y)
    values = as_series(y, [None]).values[:, 0]
    now, following = values[:-1], values[1:]
    terms = np.column_stack([now, now**2, now**3, now * following])
    if len(terms := terms[np.isfinite(terms[:, 3])]) < FEWEST_PAIRS:
        raise ValueError(
            f"y has {len(terms)} pairs of consecutive values, but moments needs {FEWEST_PAIRS}."
        )
    blocks, total = np.array_split(terms, min(BLOCKS, len(terms))), terms.sum(axis=0)
    without = np.array([(total - each.sum(axis=0)) / (len(terms) - len(each)) for each in blocks])
    with np.errstate(divide="ignore", invalid="ignore"):
        denominator, a, variance = _solve(total / len(terms))
        margins = SIGNIFICANT * np.sqrt(len(blocks) - 1) * _solve(without.T).std(axis=1) + 1e-12
    params, problems = {name: a, "sigma": np.sqrt(max(variance, 0.0))}, []
    if not abs(denominator) > margins[0]:
        problems.append(
            f"the moments' denominator, {denominator:.2g}, cannot be told from 0, as happens at "
            f"{name} = 2 and in short series"
        )
        return conclude("moments", params, np.nan, problems, list(params))
    if not -margins[1] < a < 2 + margins[1] or variance < -margins[2]:
        problems.append(
            f"{name} = {a:.4g} with a noise variance of {variance:.2g} is no quadratic map in noise"
        )
    elif variance < 0:
        problems.append(
            f"the noise variance comes out at {variance:.2g}, within its own error of 0"
        )
    return conclude("moments", params, np.nan, problems, ["sigma"] if variance < 0 else [])


def _solve(means: Array) -> Array:
    m1, m2, m3, c = means
    denominator = 3 * m1 * m2 - m3
    a = (c + 2 * m1 - 3 * m1**2) / denominator
    return np.array([denominator, a, m2 - (1 - m1) / a])


def _parameter_of(system: Any) -> str:
    if isinstance(system, Map) and len(system.symbols) == 3 and system.columns == (*system.states,):
        trials = [(0.3, 1.7, 0.0), (-0.9, 0.6, 5.0), (0.8, 1.95, 112.0)]
        if system.params and all(_is_quadratic(system, *each) for each in trials):
            return next(iter(system.params))
    raise ValueError(
        f"moments is for the map 1 - a * x**2 seen directly, not for {system!r}. Use "
        "total_least_squares or marginal_likelihood."
    )


def _is_quadratic(system: Map, x: float, a: float, t: float) -> bool:
    values = dict(zip(system.symbols.values(), (x, a, t), strict=True))
    moved = system.dynamics[0].eval(values, mode=graphs.NUMPY, on_unused_input="ignore")
    return bool(np.isclose(moved, 1 - a * x**2, rtol=1e-12))
