"""Draw a series from a system."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dynzoo import graphs
from dynzoo.arguments import Seed, check_count, check_finite, check_known
from dynzoo.filters.contract import MAX_SEED, Filter
from dynzoo.filters.kalman import KALMAN
from dynzoo.filters.linear_system import start_table
from dynzoo.filters.orbit import DIRECT
from dynzoo.priors.forms import first_value
from dynzoo.series import as_inputs, check_rows
from dynzoo.systems import Linear, Map
from dynzoo.systems.map import NOISES
from dynzoo.systems.matrices import check_matrices


class EscapeError(ValueError):
    """A simulated orbit ran off to infinity, or left the region where the map is defined."""


def simulate(
    system: Map | Linear,
    params: Mapping[str, Any],
    *,
    n: int,
    covariates: Any = None,
    random_seed: Seed = None,
) -> xr.Dataset:
    """Simulate `n` rows of a system.

    Parameters
    ----------
    system
        A `Map` or a `Linear`.
    params
        A value for each parameter. ``sigma`` and ``tau`` are the standard deviations of the
        observation noise and the dynamical noise; one that is left out is absent. A map's state
        that is named here starts at that value, and the others are drawn from their priors.
    n
        The number of rows.
    covariates
        A table with `n` rows and a column for each covariate of the system.
    random_seed
        An integer or a NumPy Generator.

    Returns
    -------
    xarray.Dataset
        ``y`` and each state, over ``time``.

    Raises
    ------
    EscapeError
        If the orbit escapes.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.simulate(dz.systems.quadratic, {"a": 2, "x": 0.25}, n=3)["y"].values
    array([ 0.25   ,  0.875  , -0.53125])
    """
    check_rows(check_count(n, "n"))
    values = _checked_values(system, params)
    rng = np.random.default_rng(random_seed)
    inputs = as_inputs(getattr(system, "covariates", ()), covariates, pd.RangeIndex(n))
    if isinstance(system, Map):
        firsts = {k: first_value(v, k, rng) for k, v in system.states.items() if k not in values}
        filter, table = Filter(DIRECT, system), np.empty((0, 2))
        theta = system.theta(values | firsts).eval(mode=graphs.NUMPY)
    else:
        filter, table = Filter(KALMAN, system), start_table(system.initial)
        theta = system.theta(values, system.initial).eval(mode=graphs.NUMPY)
        check_matrices(system, theta[None], system.initial)

    columns, states = len(system.columns), system.state_names
    kept, out = filter.run(
        "simulate",
        theta[None],
        (np.empty((n, columns)), inputs, table),
        room=n * (columns + len(states)),
        seed=int(rng.integers(MAX_SEED)),
    )
    if kept[0] < n:
        raise EscapeError(
            f"The orbit escaped near row {int(kept[0])} of {n}, with {dict(params)}. Choose "
            "parameters that keep it bounded, less dynamical noise, or another seed."
        )
    rows = out.reshape(n, -1)
    data = xr.Dataset(coords={"time": np.arange(n)})
    if columns == 1:
        data["y"] = "time", rows[:, 0]
    else:
        named = None not in system.columns and len(set(system.columns)) == columns
        data.coords["column"] = list(system.columns) if named else [str(i) for i in range(columns)]
        data["y"] = ("time", "column"), rows[:, :columns]
    return data.assign({name: ("time", rows[:, columns + i]) for i, name in enumerate(states)})


def _checked_values(system: Map | Linear, params: Mapping[str, Any]) -> dict[str, np.ndarray]:
    if not isinstance(system, Map | Linear):
        raise TypeError(f"system must be a Map or a Linear, not {system!r}.")
    if not isinstance(params, Mapping):
        raise TypeError(f"params must be a dict from names to numbers, not {params!r}.")
    known = (
        [*system.params, *NOISES, *system.states] if isinstance(system, Map) else [*system.params]
    )
    check_known(params, "params", known)
    values = {name: np.zeros(()) for name in NOISES if name in known}
    values |= {name: check_finite(value, name) for name, value in params.items()}
    if absent := [name for name in system.params if name not in values]:
        raise ValueError(f"params needs a value for {absent}.")
    for name in NOISES:
        if np.any(values.get(name, 0.0) < 0):
            raise ValueError(f"{name} is a standard deviation, and cannot be {params[name]}.")
    return values
