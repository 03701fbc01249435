"""The Lyapunov exponents, and the features that follow from them."""

import numpy as np
import xarray as xr

from dynzoo.arguments import Seed
from dynzoo.features.cases import Cases, Params, Source, as_cases
from dynzoo.jit import Array

STEPS = 200_000


def lyapunov(
    system: Source, params: Params, *, steps: int | None = None, random_seed: Seed = 0
) -> xr.DataArray:
    """The Lyapunov spectrum, in nats for each step of a map or each unit of a flow's time.

    Parameters
    ----------
    system
        A `Map` or a `Flow`, or a model of one.
    params
        A value for each parameter, or a fit. A vector of values becomes a dimension of the result.
        A state that is named starts there, and the others are drawn from their priors. The noises
        are ignored.
    steps
        The orbit's length after its transient: by default 200,000, and fewer for more than 100
        cases. A flow's step is the reciprocal of its Jacobian's mean norm.
    random_seed
        For the first states.

    Returns
    -------
    xarray.DataArray
        Over ``exponent``, largest first. Given a fit, over ``(chain, draw, exponent)``. A case
        whose orbit escapes is NaN.

    Raises
    ------
    EscapeError
        If the orbit escapes in every case.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.features.lyapunov(dz.systems.logistic, {"r": 4}).values.round(3)
    array([0.693])
    """
    cases = as_cases(system, params)
    exponents = cases.run(cases.steps(steps, STEPS), random_seed, tangents=True).exponents
    return cases.label(exponents, "lyapunov", exponent=np.arange(exponents.shape[1]))


def entropy(
    system: Source, params: Params, *, steps: int | None = None, random_seed: Seed = 0
) -> xr.DataArray:
    """The sum of the positive Lyapunov exponents. The arguments are those of `lyapunov`.

    It bounds the Kolmogorov-Sinai entropy from above, and equals it when the invariant measure is
    smooth along the unstable directions.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.features.entropy(dz.systems.logistic, {"r": [3.2, 4]}).values.round(3)
    array([0.   , 0.693])
    """
    cases = as_cases(system, params)
    return cases.label(_resolved(cases, steps, random_seed).clip(min=0).sum(axis=1), "entropy")


def kaplan_yorke(
    system: Source, params: Params, *, steps: int | None = None, random_seed: Seed = 0
) -> xr.DataArray:
    """The dimension at which volumes neither grow nor shrink. The arguments are as for `lyapunov`.

    It is ``j + sum(exponents[:j]) / abs(exponents[j])``, for the largest j whose sum is not
    negative.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.features.kaplan_yorke(dz.systems.logistic, {"r": [3.2, 4]}).values
    array([0., 1.])
    """
    cases = as_cases(system, params)
    exponents = _resolved(cases, steps, random_seed)
    sums = np.cumsum(exponents, axis=1)
    before = np.hstack([np.zeros((len(sums), 1)), sums[:, :-1]])
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.where(sums >= 0, 1.0, before.clip(min=0) / np.abs(exponents))
    return cases.label(shares.sum(axis=1), "kaplan_yorke")


def chaos_probability(
    system: Source, params: Params, *, steps: int | None = None, random_seed: Seed = 0
) -> float | xr.DataArray:
    """The share of a fit's draws that are chaotic. The arguments are those of `lyapunov`.

    A draw is chaotic if its orbit stays bounded and its largest exponent can be told from 0. A
    panel's series each have their own share.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.features.chaos_probability(dz.systems.logistic, {"r": [2.5, 3.2, 3.83, 3.9]})
    0.25
    """
    cases = as_cases(system, params)
    chaotic = _resolved(cases, steps, random_seed)[:, 0] > 0
    if "series" not in cases.layout.dims:
        return float(chaotic.mean())
    return cases.layout.copy(data=chaotic.reshape(cases.layout.shape)).groupby("series").mean(...)


def _resolved(cases: Cases, steps: int | None, seed: Seed) -> Array:
    """The exponents, with 0 for those too small to tell from it, as along a flow's own orbit."""
    runs = cases.run(cases.steps(steps, STEPS), seed, tangents=True)
    return np.where(np.abs(runs.exponents) < runs.resolution[:, None], 0.0, runs.exponents)
