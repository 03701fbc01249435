"""The invariant density: the share of its time that an orbit spends at each value."""

from typing import Any

import numpy as np
import xarray as xr

from dynzoo.arguments import Seed, check_count, check_finite
from dynzoo.features.cases import Params, Source, as_cases

STEPS = 200_000
NARROWEST = 1e-6  # of the states' size: the range of the bins around a fixed point


def invariant_density(
    system: Source,
    params: Params,
    *,
    state: str | None = None,
    bins: Any = 100,
    steps: int | None = None,
    random_seed: Seed = 0,
) -> xr.DataArray:
    """A histogram of one state along a long orbit.

    Parameters
    ----------
    system, params, steps, random_seed
        As for `lyapunov`.
    state
        Its name; by default the first.
    bins
        Their number, or their rising edges. All cases share them. Time spent beyond the edges
        counts in the total, so the density then integrates to less than 1.

    Returns
    -------
    xarray.DataArray
        Over ``value``, the bins' centres, with their ``width`` as a coordinate. Given a fit, over
        ``(chain, draw, value)``.

    Examples
    --------
    >>> import dynzoo as dz
    >>> density = dz.features.invariant_density(dz.systems.logistic, {"r": 4}, bins=[0, 0.25, 1])
    >>> (density * density["width"]).values.round(2)
    array([0.33, 0.67])
    """
    cases = as_cases(system, params)
    index = cases.state_index(state)
    if np.ndim(bins) == 0:
        check_count(bins, "bins")
    elif np.ndim(bins) > 1 or len(bins) < 2 or (np.diff(check_finite(bins, "bins")) <= 0).any():
        raise ValueError(f"bins must be a number, or two or more rising edges, not {bins!r}.")
    orbits = cases.run(cases.steps(steps, STEPS), random_seed, stride=1).states[..., index]
    low, high = np.nanmin(orbits), np.nanmax(orbits)
    margin = NARROWEST * max(abs(low), abs(high), NARROWEST)
    span = (low, high) if high - low > margin else (low - margin, high + margin)
    edges = np.histogram_bin_edges([], bins, span).astype(float)
    counts = np.array([np.histogram(orbit, edges)[0] for orbit in orbits])
    density = np.where(np.isnan(orbits[:, :1]), np.nan, counts / orbits.shape[1] / np.diff(edges))
    result = cases.label(density, "invariant_density", value=(edges[:-1] + edges[1:]) / 2)
    return result.assign_coords(width=("value", np.diff(edges)))
