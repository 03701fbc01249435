"""Draw a series from a system."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dynzoo import graphs
from dynzoo.arguments import Seed, check_choice, check_count
from dynzoo.filters.contract import MAX_SEED
from dynzoo.filters.families import FAMILIES
from dynzoo.plans.linear import simulate_linear
from dynzoo.plans.nonlinear import simulate_nonlinear
from dynzoo.plans.simulated import simulate_function
from dynzoo.series import as_inputs, check_rows
from dynzoo.systems import Flow, Linear, Map, Simulator
from dynzoo.timeline import as_times, is_ordered


class EscapeError(ValueError):
    """A simulated orbit ran off to infinity, or left the region where the model is defined."""


def simulate(
    system: Map | Flow | Linear | Simulator,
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
        A `Map`, a `Flow`, a `Linear` or a `Simulator`.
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
    if not isinstance(system, Map | Flow | Linear | Simulator):
        raise TypeError(f"system must be a Map, a Flow, a Linear or a Simulator, not {system!r}.")
    if not isinstance(params, Mapping):
        raise TypeError(f"params must be a dict from names to numbers, not {params!r}.")
    check_choice(family, "family", FAMILIES if isinstance(system, Map | Flow) else ["normal"])
    index, rng = _checked_times(system, n, times), np.random.default_rng(random_seed)
    n = len(index)
    inputs = as_inputs(
        getattr(system, "covariates", ()), covariates, index, isinstance(system, Flow)
    )
    if isinstance(system, Linear):
        filter, theta, table = simulate_linear(system, params, inputs)
    elif isinstance(system, Simulator):
        filter, theta, table = simulate_function(system, params)
    else:
        filter, theta, table = simulate_nonlinear(system, params, FAMILIES[family], rng)
    columns, states = len(system.columns), system.state_names
    kept, out = filter.run(
        "simulate",
        graphs.value_of(theta)[None],
        (np.empty((n, columns)), inputs, table),
        room=n * (columns + len(states)),
        seed=int(rng.integers(MAX_SEED)),
    )
    if kept[0] < n:
        raise EscapeError(
            f"The orbit escaped near row {int(kept[0])} of {n}, with {dict(params)}. Choose "
            "parameters that keep it bounded, less dynamical noise, or another seed."
        ) from getattr(filter, "failure", None)
    rows = out.reshape(n, -1)
    data = xr.Dataset(coords={"time": index.to_numpy()})
    if columns == 1:
        data["y"] = "time", rows[:, 0]
    else:
        named = None not in system.columns and len(set(system.columns)) == columns
        data.coords["column"] = list(system.columns) if named else [str(i) for i in range(columns)]
        data["y"] = ("time", "column"), rows[:, :columns]
    return data.assign({name: ("time", rows[:, columns + i]) for i, name in enumerate(states)})


def _checked_times(system: object, n: int | None, times: Any) -> pd.Index:
    if times is None:
        check_rows(rows := check_count(n, "n"))
        return pd.RangeIndex(rows)
    if n is not None or not isinstance(system, Flow):
        raise ValueError("times is for a Flow, and takes the place of n.")
    index = as_times(pd.Index(times))
    if not (len(index) and is_ordered(index) and index.is_monotonic_increasing):
        raise ValueError("times must be rising numbers or dates.")
    return index
