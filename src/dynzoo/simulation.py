"""Draw a series from a system."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dynzoo import graphs
from dynzoo.arguments import Seed, check_choice, check_count, check_finite, check_known
from dynzoo.filters.contract import MAX_SEED, Filter
from dynzoo.filters.families import FAMILIES, Family
from dynzoo.filters.kalman import KALMAN
from dynzoo.filters.linear_system import start_table
from dynzoo.filters.ode import ODE
from dynzoo.filters.orbit import DIRECT
from dynzoo.priors.forms import first_value
from dynzoo.series import as_inputs, check_rows
from dynzoo.systems import Flow, Linear, Map
from dynzoo.systems.matrices import check_matrices
from dynzoo.systems.nonlinear import NOISES
from dynzoo.timeline import as_times, is_ordered


class EscapeError(ValueError):
    """A simulated orbit ran off to infinity, or left the region where the model is defined."""


def simulate(
    system: Map | Flow | Linear,
    params: Mapping[str, Any],
    *,
    n: int | None = None,
    times: Any = None,
    family: str = "normal",
    covariates: Any = None,
    random_seed: Seed = None,
) -> xr.Dataset:
    """Simulate a series.

    Parameters
    ----------
    system
        A `Map`, a `Flow` or a `Linear`.
    params
        A value for each parameter. ``sigma`` and ``tau`` are the standard deviations of the
        observation noise and the dynamical noise; one that is left out is absent. A map's state
        that is named here starts at that value, and the others are drawn from their priors.
    n
        The number of rows. A flow is then seen at the times 0, 1, 2 and so on.
    times
        For a flow, the rising times to see it at, in place of `n`.
    family
        The law of the observations, as for `dynzoo.models.berliner`.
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
    check_choice(family, "family", ["normal"] if isinstance(system, Linear) else FAMILIES)
    law, index = FAMILIES[family], _checked_times(system, n, times)
    values, n = _checked_values(system, params, law), len(index)
    rng = np.random.default_rng(random_seed)
    inputs = as_inputs(
        getattr(system, "covariates", ()), covariates, index, isinstance(system, Flow)
    )
    if not isinstance(system, Linear):
        firsts = {k: first_value(v, k, rng) for k, v in system.states.items() if k not in values}
        filter, table = (
            Filter(ODE if isinstance(system, Flow) else DIRECT, system, law),
            np.empty((0, 2)),
        )
        theta = system.theta(values | firsts, law.parameters).eval(mode=graphs.NUMPY)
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
    data = xr.Dataset(coords={"time": index.to_numpy()})
    if columns == 1:
        data["y"] = "time", rows[:, 0]
    else:
        named = None not in system.columns and len(set(system.columns)) == columns
        data.coords["column"] = list(system.columns) if named else [str(i) for i in range(columns)]
        data["y"] = ("time", "column"), rows[:, :columns]
    return data.assign({name: ("time", rows[:, columns + i]) for i, name in enumerate(states)})


def _checked_times(system: Map | Flow | Linear, n: int | None, times: Any) -> pd.Index:
    if times is None:
        check_rows(rows := check_count(n, "n"))
        return pd.RangeIndex(rows)
    if n is not None or not isinstance(system, Flow):
        raise ValueError("times is for a Flow, and takes the place of n.")
    index = as_times(pd.Index(times))
    if not (len(index) and is_ordered(index) and index.is_monotonic_increasing):
        raise ValueError("times must be rising numbers or dates.")
    return index


def _checked_values(
    system: Map | Flow | Linear, params: Mapping[str, Any], family: Family
) -> dict[str, np.ndarray]:
    if not isinstance(system, Map | Flow | Linear):
        raise TypeError(f"system must be a Map, a Flow or a Linear, not {system!r}.")
    if not isinstance(params, Mapping):
        raise TypeError(f"params must be a dict from names to numbers, not {params!r}.")
    known, needed = [*system.params], [*system.params]
    if not isinstance(system, Linear):
        needed += [name for name in family.parameters if name and name not in NOISES]
        known += [
            *filter(None, family.parameters),
            *["tau"] * isinstance(system, Map),
            *system.states,
        ]
    check_known(params, "params", known)
    values = {name: np.zeros(()) for name in NOISES if name in known}
    values |= {name: check_finite(value, name) for name, value in params.items()}
    if absent := [name for name in needed if name not in values]:
        raise ValueError(f"params needs a value for {absent}.")
    if small := [k for k in needed[len(system.params) :] if np.any(values[k] <= 0)]:
        raise ValueError(f"{small[0]} must be above 0, not {params[small[0]]}.")
    for name in NOISES:
        if np.any(values.get(name, 0.0) < 0):
            raise ValueError(f"{name} is a standard deviation, and cannot be {params[name]}.")
    return values
