"""The bifurcation diagram: the attractor against one parameter."""

from typing import Any

import numpy as np
import xarray as xr

from dynzoo.arguments import Seed, check_choice, check_count
from dynzoo.features.cases import Params, Source, as_cases, is_fit, system_of
from dynzoo.features.ranges import range_of
from dynzoo.jit import Array
from dynzoo.systems import Flow

VALUES = 400
STEPS_PER_PEAK = 50  # of a flow; a turn of a harmonic oscillator takes 9
TAIL = 0.01  # of a prior, left out of the default sweep at an end that has no bound
AT_REST = 1e-5  # of the state's size; the solver's own error is a tenth of it


def bifurcation(
    system: Source,
    params: Params | None = None,
    *,
    along: str | None = None,
    values: Any = None,
    state: str | None = None,
    points: int = 100,
    random_seed: Seed = 0,
) -> xr.DataArray:
    """Points of the attractor as one parameter varies: a map's states, or a flow's local maxima.

    Parameters
    ----------
    system, random_seed
        As for `lyapunov`.
    params
        The values of the other parameters, or a fit.
    along
        The parameter that varies; by default the first.
    values
        Its values. By default those in `params`, so that a fit gives the part of the diagram that
        the posterior covers. Failing that, 400 across its prior.
    state
        The one to record; by default the first.
    points
        How many for each value. A flow at rest gives that value, and one with too few maxima NaN.

    Returns
    -------
    xarray.DataArray
        Over ``(along, point)``. Given a fit, over ``(chain, draw, point)`` with `along` as a
        coordinate, or with `values` too over ``(chain, draw, along, point)``.

    Examples
    --------
    >>> import dynzoo as dz
    >>> diagram = dz.features.bifurcation(dz.systems.logistic, values=[2, 3.2], points=2)
    >>> diagram.max("point").values.round(3), diagram.min("point").values.round(3)
    (array([0.5  , 0.799]), array([0.5  , 0.513]))
    """
    priors, params = system_of(system).params, {} if params is None else params
    along = next(iter(priors), "") if along is None else along
    check_choice(along, "along", priors)
    check_count(points, "points")
    if values is None and not is_fit(params) and along not in params:
        values = _across(priors[along], along)
    cases = as_cases(system, params, None if values is None else {along: values})
    index, is_flow = cases.state_index(state), isinstance(cases.system, Flow)
    steps = (points + 1) * STEPS_PER_PEAK if is_flow else points
    orbits = cases.run(steps, random_seed, stride=1).states[..., index]
    if is_flow:
        orbits = np.array([_maxima(orbit, points) for orbit in orbits])
    result = cases.label(orbits, cases.system.state_names[index], point=np.arange(points))
    return result.assign_coords({along: cases.values[along].variable})


def _across(prior: Any, name: str) -> Array:
    span = range_of(prior, name)
    low, high = np.quantile(span.draws, [TAIL, 1 - TAIL])
    near = 0.1 * (high - low)
    low, high = (
        (span.low if low - span.low < near else low),
        (span.high if span.high - high < near else high),
    )
    return np.unique(np.linspace(low, high, VALUES))


def _maxima(orbit: Array, count: int) -> Array:
    """The last local maxima, each from the quartic through the five samples around it."""
    if np.ptp(orbit[len(orbit) // 2 :]) <= AT_REST * np.abs(orbit).max():
        return np.full(count, orbit[-1])
    inner = orbit[2:-2]
    at = np.flatnonzero((inner > orbit[1:-3]) & (inner >= orbit[3:-1]))[-count:]
    between = np.vander(np.linspace(-1, 1, 201), 5) @ np.linalg.inv(np.vander(np.arange(-2, 3)))
    peaks = (orbit[at[:, None] + np.arange(5)] @ between.T).max(axis=1)
    return np.pad(peaks, (0, count - len(peaks)), constant_values=np.nan)
