"""The series whose prefixes a concentration study fits: simulated ones, or a real one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dynzoo.plans.located import LOCATION_ATTRIBUTE
from dynzoo.series import SCALE_ATTRIBUTE, data_scale
from dynzoo.studies.design import Design, first_states
from dynzoo.systems import Flow, Linear, Map
from dynzoo.systems.nonlinear import NOISES
from dynzoo.timeline import as_times, is_ordered


@dataclass(frozen=True)
class Replicate:
    y: xr.DataArray
    truth: Mapping[str, Any]
    escapes: int = 0

    def prefix(self, rows: int) -> xr.DataArray:
        return self.y.isel(time=slice(rows))


def simulated_series(
    system: Any, truth: Mapping[str, Any] | None, design: Design, rng: np.random.Generator
) -> Replicate:
    """A series that does not escape. A noise that `truth` leaves out has the true value 0."""
    if truth is None:
        raise ValueError("Give truth, a dict of values to simulate with, or a real series as y.")
    data, _, escapes = design.bounded_series(system, lambda: truth, rng)
    known = dict.fromkeys(_zero_by_default(system), 0.0) | first_states(data) | dict(truth)
    return Replicate(_with_scale(data["y"]), known, escapes)


def _zero_by_default(system: Any) -> list[str]:
    """A linear system's noises are parameters like any other, and may have other names."""
    if not isinstance(system, Linear):
        return list(NOISES) if isinstance(system, Map | Flow) else []
    covariances = {"sigma": "observation_cov", "tau": "state_cov"}
    return [
        name
        for name, matrix in covariances.items()
        if name in system.params or all(entry == 0 for entry in system.entries[matrix].flat)
    ]


def given_series(y: Any, rows: int, unused: Mapping[str, Any]) -> Replicate:
    """The first `rows` of a user's series. `unused` holds the arguments that cannot go with one."""
    if given := [k for k, v in unused.items() if v is not None and (k != "replicates" or v != 1)]:
        raise ValueError(f"{given} are for simulated series. Leave them out, or leave out y.")
    y = _as_array(y)
    if y.sizes["time"] < rows:
        raise ValueError(f"The largest size is {rows}, but y has only {y.sizes['time']} rows.")
    times = as_times(y.get_index("time"))
    if is_ordered(times) and not times.is_monotonic_increasing:
        raise ValueError("The times of y do not rise, so it has no prefixes. Sort it oldest first.")
    return Replicate(_with_scale(y.isel(time=slice(rows))), {})


def _as_array(y: Any) -> xr.DataArray:
    if isinstance(y, xr.DataArray) and "time" in y.dims:
        return y
    if isinstance(y, Mapping) or np.ndim(y) not in (1, 2):
        raise TypeError(
            "y must be a list, array, Series, DataFrame or DataArray with a row for each time, "
            f"not this {type(y).__name__}. A panel has a column for each series."
        )
    frame = pd.DataFrame(y.to_pandas() if isinstance(y, xr.DataArray) else y)
    try:
        values = frame.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers, with NaN for a missing one: {error}.") from None
    coords = {"time": frame.index.rename(None), "column": frame.columns.rename(None)}
    array = xr.DataArray(values, coords, ("time", "column"))
    return array.squeeze("column", drop=True) if frame.shape[1] == 1 else array


def _with_scale(y: xr.DataArray) -> xr.DataArray:
    """Fix the scale and the location that default priors follow, to be the same at every size."""
    if SCALE_ATTRIBUTE in y.attrs:
        return y
    pooled = [dim for dim in ("series", "time") if dim in y.dims]
    values = y.transpose(*pooled, ...).to_numpy().astype(float)
    rows = int(np.prod(values.shape[: len(pooled)]))
    table = values.reshape(rows, -1)
    return y.assign_attrs(
        {SCALE_ATTRIBUTE: data_scale(table), LOCATION_ATTRIBUTE: np.nanmean(table, axis=0)}
    )
