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
from pytensor.graph import Variable
from pytensor.graph.traversal import graph_inputs

from dynzoo import graphs
from dynzoo.arguments import check_known
from dynzoo.distribution import Term, find_terms
from dynzoo.plans.located import LOCATION_ATTRIBUTE
from dynzoo.priors.forms import as_prior
from dynzoo.series import SCALE_ATTRIBUTE, data_scale
from dynzoo.systems import Flow
from dynzoo.timeline import elapsed, is_ordered

MAX_SERIES = 200
STEP_SLACK = 0.12  # months differ in length
SPREAD = 0.5  # between series, as a share of the prior's own on the unconstrained scale


def as_panel(y: Any) -> dict[str, Any]:
    """Each series by its name. In a table, a series ends at its last value."""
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
    panel = {_label(name): series for name, series in parts}
    if len(panel) < len(parts) or "" in panel:
        raise ValueError(f"Each series needs a name of its own: {[name for name, _ in parts]}.")
    if not 2 <= len(panel) <= MAX_SERIES:
        raise ValueError(f"A panel has from 2 to {MAX_SERIES} series, not {len(panel)}.")
    return panel


def _label(name: Any) -> str:
    """PyMC and netCDF give these characters a meaning in a name."""
    return re.sub("[:/]", "_", str(name))


def table_of(covariates: Any, name: str, panel: Mapping[str, Any]) -> dict[str, Any]:
    """The option that gives one series its covariates, if there are any."""
    if covariates is None:
        return {}
    own = {_label(k): v for k, v in covariates.items()} if isinstance(covariates, dict) else {}
    return {"covariates": own[name] if own.keys() == panel.keys() else covariates}


def _trimmed(series: Any) -> Any:
    seen = np.flatnonzero(pd.DataFrame(series).notna().any(axis=1))
    return series.iloc[: seen[-1] + 1] if len(seen) else series


def _only_series(model: pm.Model) -> list[Term]:
    if len(terms := find_terms(model)) != 1:
        raise ValueError('A panel needs a factory that filters one series, so not method="latent".')
    return terms


def stand_ins(priors: Mapping[str, Any]) -> dict[str, Any]:
    """Priors with a value in place of each variable of the enclosing model."""
    model = pm.Model.get_context(error_if_none=False)
    return {
        name: graphs.draw([prior], 1, 0)[0][0]
        if isinstance(prior, Variable) and not as_prior(prior, name, 1.0, model).stands_alone
        else prior
        for name, prior in priors.items()
    }


def template(build: Callable[[str, Any], pm.Model], panel: dict[str, Any], y: Any) -> pm.Model:
    """Check every series, and model the longest with priors that follow all of the data."""
    terms: dict[str, Term] = {}
    steps: dict[str, float] = {}
    for name, series in panel.items():
        try:
            with pm.Model(model=None):
                model = build(name, series)
                (terms[name],) = _only_series(model)
        except ValueError as error:
            raise ValueError(f"In the series {name!r}: {error}") from error
        times = pd.Index(model.coords["time"])
        if len(times) > 1 and is_ordered(times) and not isinstance(terms[name].filter.system, Flow):
            steps[name] = np.median(np.diff(elapsed(times)))
    if steps and max(steps.values()) > (1 + STEP_SLACK) * min(steps.values()):
        wide, narrow = max(steps, key=steps.__getitem__), min(steps, key=steps.__getitem__)
        raise ValueError(
            f"A step of the series {wide!r} is {steps[wide]:g} long, but one of {narrow!r} is "
            f"{steps[narrow]:g}. Reindex them to one step, with NaN in the gaps."
        )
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
        dims = example.named_vars_to_dims.get(name) or _unnamed(name, variable.type.shape)
        for dim, size in zip(dims, variable.type.shape, strict=True):
            model.add_coord(dim, example.coords.get(dim) or range(size))
        for data in graph_inputs([variable]):
            if data in example.data_vars:
                model.register_data_var(data)
        transform, shared = example.rvs_to_transforms[variable], False
        if name in pooled:
            each = _pooled(model, variable, transform, len(names), (series, *dims))
        elif name in separate or name in states:
            each = _separate(model, variable, len(names), (series, *dims))
        else:
            each, shared = model.register_rv(_copy(variable), name, dims=dims), True
        for i, own in enumerate(values):
            own[name] = each if shared else each[i]
    return values


def _unnamed(name: str, shape: tuple[int, ...]) -> tuple[str, ...]:
    return tuple(f"{name}_dim_{axis}" for axis in range(len(shape)))


def _copy(variable: Any, size: tuple[int, ...] = ()) -> Any:
    return change_dist_size(variable, size, expand=True)


def _separate(model: pm.Model, variable: Any, count: int, dims: tuple[str, ...]) -> Any:
    try:
        return model.register_rv(_copy(variable, (count,)), variable.name, dims=dims)
    except NotImplementedError:  # an ordered or a stationary prior is the law of one array
        each = [
            model.register_rv(_copy(variable), f"{variable.name}_{i}", dims=dims[1:])
            for i in range(count)
        ]
        return pm.Deterministic(variable.name, pt.stack(each), dims=dims)


def _pooled(
    model: pm.Model, variable: Any, transform: Any, count: int, dims: tuple[Any, ...]
) -> Any:
    """Values that are normal around a common centre, on the scale where they are unconstrained."""
    name = variable.name
    centre = model.register_rv(_copy(variable), f"{name}_centre", dims=dims[1:])
    inputs = centre.owner.inputs
    free = transform.forward(centre, *inputs) if transform else centre
    draws = graphs.draw([free], 400, 0)[0]
    width = SPREAD * np.subtract(*np.quantile(draws, [0.84, 0.16], axis=0)) / 2
    spread = pm.HalfNormal(
        f"{name}_spread", pm.Data(f"{name}_spread_scale", width), shape=width.shape
    )
    offsets = pm.Normal(f"{name}_offset", shape=(count, *width.shape))
    moved = free + spread * offsets
    value = transform.backward(moved, *inputs) if transform else moved
    return pm.Deterministic(name, pt.specify_shape(value, (count, *variable.type.shape)), dims=dims)
