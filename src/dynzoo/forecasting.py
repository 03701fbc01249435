"""Continue a fitted series."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from dynzoo.arguments import Seed, check_count
from dynzoo.distribution import Term
from dynzoo.filters.contract import MAX_SEED
from dynzoo.filters.generation import LOOK_AHEAD
from dynzoo.jit import Array
from dynzoo.likelihood import columns_of, filtered_terms, thetas_among, times_of
from dynzoo.plans.panel import table_of
from dynzoo.results import accuracy_of, flat_values, for_each_series, posterior_of
from dynzoo.series import as_inputs, check_rows
from dynzoo.smoothing import as_states, batches, check_size, draw_states
from dynzoo.systems import Flow, Map
from dynzoo.timeline import as_times, elapsed, future_times, is_ordered


def forecast(
    model: pm.Model,
    idata: xr.DataTree,
    *,
    steps: int | None = None,
    times: Any = None,
    covariates: Any = None,
    random_seed: Seed = None,
) -> xr.Dataset:
    """Draw the next rows: for each draw of the parameters, onwards from a draw of the last state.

    Parameters
    ----------
    model, idata
        A model and its fit.
    steps
        The number of rows. Their times continue the data's calendar.
    times
        For a flow, the rising times to forecast, in place of `steps`.
    covariates
        A table with a row for each new time, if the system takes any. Several series may
        each have their own, in a dict by name.
    random_seed
        An integer or a NumPy Generator.

    Returns
    -------
    xarray.Dataset
        ``y`` and each state, over ``(chain, draw, time)``. A draw that escapes is NaN from there
        on, and ``escaped`` is the share of those.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.linear_gaussian(dz.systems.local_level, dz.datasets.nile())
    >>> idata = dz.fit(model, random_seed=1, progressbar=False)
    >>> dz.forecast(model, idata, steps=3)["time"].values
    array([1971, 1972, 1973])
    """
    terms, posterior = filtered_terms(model), posterior_of(model, idata)
    (values, count), rng = flat_values(model, idata), np.random.default_rng(random_seed)

    labels = dict.fromkeys(term.label for term in terms)

    def of_series(term: Term) -> xr.Dataset:
        system, past = term.filter.system, times_of(model, term)
        term.filter.kernel("draw")
        new = _new_times(system, past, steps, times)
        columns, size = columns_of(model, term), len(system.state_names)
        check_size(count, len(new) * len(terms) * (len(columns) + size))
        table = table_of(covariates, term.label, labels).get("covariates")
        longer = term.extended(_new_inputs(term, past, new, table))
        rows = len(longer.data[0]) - len(past)
        states = draw_states(model, longer, values, count, rows, accuracy_of(idata), rng)
        escaped = _drop_escapes(states, isinstance(system, Map))
        y = _observe(model, longer, values, states, rng)[:, : len(new)]
        result = as_states(term, states[:, : len(new)], posterior).assign_coords(time=new)
        y = y.reshape(posterior.sizes["chain"], -1, *y.shape[1:])
        result["y"] = ("chain", "draw", "time", "column"), y
        result["escaped"] = escaped[:, : len(new)].any(axis=1).mean()
        return result.assign_coords(column=columns) if columns[1:] else result.squeeze("column")

    return for_each_series(terms, of_series)


def _new_times(system: Any, past: pd.Index, steps: int | None, times: Any) -> pd.Index:
    if times is None:
        check_rows(len(past) + (count := check_count(steps, "steps")))
        return future_times(past, count)
    if steps is not None or not isinstance(system, Flow):
        raise ValueError("times is for a Flow, and takes the place of steps.")
    joined = past[-1:].append(new := as_times(pd.Index(times)))
    if not (
        len(new) and is_ordered(joined) and joined.is_monotonic_increasing and joined.is_unique
    ):
        raise ValueError(f"times must rise from beyond the last row, which is at {past[-1]}.")
    return new


def _new_inputs(term: Term, past: pd.Index, new: pd.Index, covariates: Any) -> Array:
    """A map gets further rows, in which an orbit that is about to escape does so."""
    system = term.filter.system
    names = getattr(system, "covariates", ())
    if names and covariates is None:
        raise ValueError(
            f"A forecast needs covariates={{...}} with {list(names)} at the new times."
        )
    inputs = as_inputs(names, covariates, new)
    if isinstance(system, Map):
        inputs = np.vstack([inputs, inputs[[-1] * LOOK_AHEAD]])
    is_timed = isinstance(system, Flow) and is_ordered(past)
    inputs[:, 0] = (
        elapsed(past.append(new))[len(past) :] if is_timed else len(past) + np.arange(len(inputs))
    )
    return inputs


def _drop_escapes(states: Array, is_map: bool) -> np.ndarray:
    """Write NaN from just before an orbit overflows. Returns where, over `(draws, rows)`."""
    undrawn = np.isnan(states).all(axis=(1, 2))
    gone = np.logical_or.accumulate(~np.isfinite(states).all(axis=2), axis=1)
    if is_map:
        overflowed = np.logical_or.accumulate(np.isinf(states).any(axis=2), axis=1)
        gone[:, :-LOOK_AHEAD] |= overflowed[:, LOOK_AHEAD:]
    states[gone] = np.nan
    return gone & ~undrawn[:, None]


def _observe(
    model: pm.Model, term: Term, values: dict[str, Array], states: Array, rng: np.random.Generator
) -> Array:
    """Draw the data `(draws, rows, columns)` for the states of the last rows."""
    columns = term.data[0].shape[1]
    records = np.concatenate([np.zeros((*states.shape[:2], columns)), states], axis=2)
    for batch in batches(len(states), len(term.data[0])):
        thetas = thetas_among(model, term, values, batch)
        given, seed = records[batch].reshape(len(batch), -1), int(rng.integers(MAX_SEED))
        out = term.filter.run("replicate", thetas, term.data, given=given, seed=seed)[1]
        records[batch] = out.reshape(len(batch), *records.shape[1:])
    return records[..., :columns]
