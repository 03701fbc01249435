"""Evaluate a model's filters at given parameter values."""

import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors

from dynzoo import graphs
from dynzoo.arguments import Seed, check_count
from dynzoo.distribution import UNRESOLVED, Term, find_terms
from dynzoo.filters.contract import MAX_ACCURACY, MAX_SEED
from dynzoo.jit import Array
from dynzoo.pointwise import predictive_terms
from dynzoo.results import flat_values, for_each_series

AGREEMENT = 0.002  # in nats: two levels of accuracy this close are taken to have converged
TOLERABLE = 0.05


def log_likelihood(
    model: pm.Model,
    params: Mapping[str, Any],
    *,
    pointwise: bool = False,
    particles: int = 20_000,
    random_seed: Seed = None,
) -> Any:
    """log p(y | params) with all its constants, and with the states integrated out.

    An approximate filter is tightened until its answer stops changing.

    Parameters
    ----------
    model
        A model that a factory built or added to. The terms of several series are summed.
    params
        A value for each free parameter, on its natural scale.
    pointwise
        Return log p(y[k] | y[:k], params) for each row with data instead. These sum to the total.
    particles, random_seed
        For the particle filter, whose likelihood is an unbiased estimate, and the EnKF.

    Returns
    -------
    float, or xarray.DataArray over ``time`` if `pointwise`

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.linear_gaussian(dz.systems.ar1, [1.0], priors={"sigma": 0})
    >>> round(dz.log_likelihood(model, {"phi": 0.6, "tau": 0.8}), 6)
    -1.418939
    """
    terms = filtered_terms(model)
    if not isinstance(params, Mapping) or isinstance(params, xr.DataTree):
        raise TypeError(f"params must be a dict from names to numbers, not {params!r}.")
    values, _ = flat_values(model, params)
    particles = check_count(particles, "particles", MAX_ACCURACY + 1)
    seed = int(np.random.default_rng(random_seed).integers(MAX_SEED))
    thetas = {term: thetas_at(model, term, values, 1) for term in terms}
    results = {term: _converged(term, theta, particles, seed) for term, theta in thetas.items()}
    if not pointwise:
        return float(sum(total for total, _ in results.values()))

    def of_series(term: Term) -> xr.DataArray:
        (total, accuracy), y = results[term], term.data[0]
        if not np.isfinite(total):
            raise ValueError(
                f"The data have no finite likelihood at {dict(params)}, and so no terms."
            )
        each = predictive_terms(term, thetas[term], total, accuracy, seed)
        seen = ~np.isnan(y).all(axis=1)
        return xr.DataArray(
            each[seen], {"time": times_of(model, term)[seen]}, name="log_likelihood"
        )

    return for_each_series(terms, of_series)


def filtered_terms(model: pm.Model) -> list[Term]:
    """The model's filtered series, of which there must be some."""
    terms = find_terms(model)
    if not terms:
        raise ValueError(
            'This model has no series whose states are integrated out. With method="latent" the '
            'states are in the posterior, as "path".'
        )
    return terms


def columns_of(model: pm.Model, term: Term) -> list[Any]:
    """The labels of a series' columns."""
    _, *column = model.named_vars_to_dims[term.variable.name]
    return list(model.coords[column[0]]) if column else [0]


def times_of(model: pm.Model, term: Term) -> pd.Index:
    """The time coordinate of a series."""
    return pd.Index(model.coords[model.named_vars_to_dims[term.variable.name][0]])


def thetas_at(model: pm.Model, term: Term, values: Mapping[str, Array], count: int) -> Array:
    """Theta `(count, size)` from `count` values of each free variable that it depends on."""
    needed, function = _theta_function(term.theta, tuple(model.root.free_RVs))
    if absent := [variable.name for variable in needed if variable.name not in values]:
        raise ValueError(f"The likelihood needs a value for {absent}.")
    arguments = []
    for variable in needed:
        value, shape = values[variable.name], variable.type.shape
        if value.ndim == 1 and None not in shape:
            value = np.broadcast_to(value.reshape(-1, *[1] * len(shape)), (count, *shape))
        if value.ndim != 1 + len(shape) or not all(
            b in (a, None) for a, b in zip(value.shape[1:], shape, strict=True)
        ):
            raise ValueError(f"{variable.name} must have the shape {shape}, not {value.shape[1:]}.")
        arguments.append(value.astype(variable.dtype))
    return function(count, *arguments)[0]


def thetas_among(model: pm.Model, term: Term, values: Mapping[str, Array], chosen: range) -> Array:
    """`thetas_at` for some of the draws."""
    return thetas_at(
        model, term, {name: each[chosen] for name, each in values.items()}, len(chosen)
    )


@lru_cache(maxsize=8)
def _theta_function(theta: Any, free: tuple[Any, ...]) -> tuple[list[Any], Callable[..., Any]]:
    used = set(ancestors([theta], blockers=free))
    needed = [variable for variable in free if variable in used]
    return needed, graphs.batched(needed, [theta])


def _converged(term: Term, theta: Array, particles: int, seed: int) -> tuple[float, int]:
    """A term's log-likelihood, and the accuracy that it took."""
    before = change = np.nan
    if not term.is_resolved(theta):
        warnings.warn(
            f"The log-likelihood means nothing: {UNRESOLVED}.", RuntimeWarning, stacklevel=4
        )
    method, rows = term.filter.method, len(term.data[0])
    # One value may cost what some hundreds do in a sampler.
    levels = [a for a in range(MAX_ACCURACY + 1) if a < 3 or rows * 6**a < 50 * method.affordable]
    for accuracy in [particles] if method.random else levels:
        value = float(
            term.filter.run("likelihood", theta, term.data, accuracy=accuracy, seed=seed)[0][0]
        )
        # Two levels can agree by chance, so the one before them must be near as well.
        settled = change < TOLERABLE and abs(value - before) < AGREEMENT
        if method.exact or settled:
            return value, accuracy
        change, before = abs(value - before), value
    if np.isnan(value):
        raise ValueError(
            f"The {term.filter.method.name} method cannot follow the system at these values. "
            "A flow is too stiff, or a map has too many turning points or too wide a range."
        )
    if change > TOLERABLE:
        warnings.warn(
            f"The log-likelihood still changed by {change:.2g} at the filter's tightest accuracy.",
            RuntimeWarning,
            stacklevel=3,
        )
    return value, accuracy
