"""The series of a panel, and the priors that tie them together."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.traversal import graph_inputs

from dynzoo import graphs
from dynzoo.arguments import check_known
from dynzoo.distribution import Term, find_terms
from dynzoo.plans.located import LOCATION_ATTRIBUTE
from dynzoo.series import SCALE_ATTRIBUTE, data_scale

MAX_SERIES = 200
SPREAD = 0.5  # between series, as a share of the prior's own on the unconstrained scale


def as_panel(y: Any) -> dict[str, Any]:
    """Each series by its name. In a table, the empty rows at a series' ends are not part of it."""
    if isinstance(y, xr.DataArray) and "series" in y.dims:
        parts = [(k, _trimmed(y.sel(series=k, drop=True).to_pandas())) for k in y["series"].values]
    elif isinstance(y, pd.DataFrame | xr.DataArray) and y.ndim == 2:
        table = y.transpose("time", ...).to_pandas() if isinstance(y, xr.DataArray) else y
        parts = [(name, _trimmed(column)) for name, column in table.items()]
    elif isinstance(y, Mapping | list | tuple):
        parts = list(y.items() if isinstance(y, Mapping) else enumerate(y))
    else:
        raise TypeError(
            "y must be a dict or a list of series, a DataFrame with a column for each, or a "
            f"DataArray with a series dimension, not a {type(y).__name__}."
        )
    # PyMC and netCDF give these characters a meaning in a name.
    panel = {re.sub("[:/]", "_", str(name)): series for name, series in parts}
    if len(panel) < len(parts) or "" in panel:
        raise ValueError(f"Each series needs a name of its own: {[name for name, _ in parts]}.")
    if not 2 <= len(panel) <= MAX_SERIES:
        raise ValueError(f"A panel has from 2 to {MAX_SERIES} series, not {len(panel)}.")
    return panel


def _trimmed(series: Any) -> Any:
    seen = np.flatnonzero(pd.DataFrame(series).notna().any(axis=1))
    return series.iloc[seen[0] : seen[-1] + 1] if len(seen) else series


def template(build: Callable[[str, Any], pm.Model], panel: dict[str, Any], y: Any) -> pm.Model:
    """Check every series, and model the longest with priors that follow all of the data."""
    terms: dict[str, Term] = {}
    for name, series in panel.items():
        try:
            with pm.Model(model=None):
                (terms[name],) = find_terms(build(name, series))
        except ValueError as error:
            raise ValueError(f"In the series {name!r}: {error}") from error
    values = np.vstack([term.data[0] for term in terms.values()])
    attrs = {SCALE_ATTRIBUTE: data_scale(values), LOCATION_ATTRIBUTE: np.nanmean(values, axis=0)}
    longest = max(terms, key=lambda name: len(terms[name].data[0]))
    given = panel[longest]
    series = given.copy() if hasattr(given, "attrs") else pd.DataFrame(given)
    series.attrs = attrs | {k: np.mean(v) for k, v in getattr(y, "attrs", {}).items() if k in attrs}
    with pm.Model(model=None):
        return build(longest, series)


def add_common(
    model: pm.Model,
    example: pm.Model,
    names: list[str],
    separate: Any,
    pooled: Any,
    states: Sequence[str],
) -> list[dict[str, Any]]:
    """Add the free variables of an `example` to a model, and return each series' values."""
    free = {variable.name: variable for variable in example.free_RVs}
    separate, pooled = (
        [each] if isinstance(each, str) else list(each) for each in (separate, pooled)
    )
    check_known(separate, "separate", [*free, *states])
    check_known(pooled, "pooled", [name for name in free if name not in separate])
    model.add_coord(series := model.name_for("series"), names)
    values: list[dict[str, Any]] = [{} for _ in names]
    for name, variable in free.items():
        dims = example.named_vars_to_dims.get(name, (None,) * variable.ndim)
        model.add_coords({dim: example.coords[dim] for dim in dims if dim})
        for data in set(graph_inputs([variable])) & set(example.data_vars):
            model.register_data_var(data)
        transform, shared = example.rvs_to_transforms[variable], False
        if name in pooled:
            each = _pooled(model, variable, transform, len(names), (series, *dims))
        else:
            shared = name not in separate and name not in states
            copy = change_dist_size(variable, () if shared else (len(names),), expand=True)
            each = model.register_rv(copy, name, dims=dims if shared else (series, *dims))
        for i, own in enumerate(values):
            own[name] = each if shared else each[i]
    return values


def _pooled(
    model: pm.Model, variable: Any, transform: Any, count: int, dims: tuple[Any, ...]
) -> Any:
    """Values that are normal around a common centre, on the scale where they are unconstrained."""
    name = variable.name
    centre = model.register_rv(
        change_dist_size(variable, (), expand=True), f"{name}_centre", dims=dims[1:]
    )
    inputs = centre.owner.inputs
    free = transform.forward(centre, *inputs) if transform else centre
    draws = graphs.draw([free], 400, 0)[0]
    width = SPREAD * np.subtract(*np.quantile(draws, [0.84, 0.16], axis=0)) / 2
    spread = pm.HalfNormal(
        f"{name}_spread", pm.Data(f"{name}_spread_scale", width), shape=width.shape
    )
    offsets = pm.Normal(
        f"{name}_offset", shape=(count, *width.shape), dims=(dims[0], *[None] * width.ndim)
    )
    moved = free + spread * offsets
    value = transform.backward(moved, *inputs) if transform else moved
    return pm.Deterministic(name, pt.specify_shape(value, (count, *variable.type.shape)), dims=dims)
