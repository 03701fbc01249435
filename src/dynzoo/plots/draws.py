"""The draws behind the figures of a fit, few enough to bound their time and memory."""

import numpy as np
import pymc as pm
import xarray as xr

from dynzoo.distribution import Term
from dynzoo.filters.contract import MAX_SEED
from dynzoo.filters.linear_system import is_diffuse
from dynzoo.jit import Array
from dynzoo.likelihood import columns_of, filtered_terms, thetas_at
from dynzoo.results import flat_values, posterior_of
from dynzoo.systems import Linear

WORK = 400_000_000  # rows times states times draws: some seconds of a Kalman filter
FEWEST_DRAWS = 40  # that still place a 90% interval
REPLICATED_ROWS = 3000


def thinned(model: pm.Model, idata: xr.DataTree, most: int) -> xr.DataTree:
    """About `most` evenly spaced draws, or fewer where each takes a pass over a long series."""
    sizes = posterior_of(model, idata).sizes
    terms = filtered_terms(model)
    cost = sum(len(each.data[0]) * max(len(each.filter.system.state_names), 1) for each in terms)
    count = min(most, max(WORK // cost, FEWEST_DRAWS))
    return idata.isel(draw=slice(0, None, -(-sizes["chain"] * sizes["draw"] // count)))


def column_labels(model: pm.Model, term: Term, name: str) -> list[str]:
    """What to call each column of a series. A lone one is called `name`."""
    columns = columns_of(model, term)
    if len(columns) == 1:
        return [term.label or name]
    return [", ".join(filter(None, [term.label, str(each)])) for each in columns]


def replicated(
    model: pm.Model, idata: xr.DataTree, term: Term, count: int, rng: np.random.Generator
) -> tuple[Array, Array, float]:
    """The first rows of a series, new series `(draws, rows, columns)`, and the share that escaped.

    The new series have the data's gaps. Those that escaped are left out.
    """
    values, count = flat_values(model, thinned(model, idata, count))
    thetas, seed = thetas_at(model, term, values, count), int(rng.integers(MAX_SEED))
    start = int(np.argmax(~np.isnan(term.data[0]).all(axis=1)))
    y, inputs = (each[: start + REPLICATED_ROWS] for each in term.data[:2])
    (rows, columns), size = y.shape, len(term.filter.system.state_names)
    data = y, inputs, term.data[2]
    if isinstance(term.filter.system, Linear) and is_diffuse(term.data[2]):
        # A diffuse start cannot be drawn, so each series goes on from the data's first rows.
        opening = np.where(np.cumsum(~np.isnan(y), axis=0) <= size, y, np.nan)
        done, states = term.filter.run(
            "draw", thetas, (opening, *data[1:]), room=rows * size, seed=seed
        )
        if not np.isfinite(done).all():
            raise ValueError("The first rows do not determine a diffuse state to simulate from.")
        records = np.dstack([np.zeros((count, rows, columns)), states.reshape(count, rows, size)])
        given = records.reshape(count, -1)
        out = term.filter.run("replicate", thetas, data, given=given, seed=seed + count)[1]
        stayed = np.ones(count, bool)
    else:
        kept, out = term.filter.run(
            "simulate", thetas, data, room=rows * (columns + size), seed=seed
        )
        stayed = kept >= rows
    if not stayed.any():
        raise ValueError(f"All of {count} series that were simulated from the fit escaped.")
    new = out.reshape(count, rows, -1)[stayed, :, :columns]
    return y, np.where(np.isnan(y), np.nan, new), float(1 - stayed.mean())
