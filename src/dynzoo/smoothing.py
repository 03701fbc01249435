"""Draw the states that a filter integrated out."""

import warnings

import numpy as np
import pymc as pm
import xarray as xr

from dynzoo.arguments import Seed
from dynzoo.filters.contract import DEFAULT_ACCURACY, MAX_ACCURACY, MAX_SEED
from dynzoo.likelihood import filtered_terms, thetas_at, times_of

MAX_VALUES = 500_000_000  # 4 GB
TOLERATED = 0.2  # the share of draws without states beyond which something else is wrong


def smooth(model: pm.Model, idata: xr.DataTree, *, random_seed: Seed = None) -> xr.Dataset:
    """One joint draw of the states given all the data, for each draw of the parameters.

    Parameters
    ----------
    model
        The model that was fitted.
    idata
        Its fit. Select draws first, as in ``idata.isel(draw=slice(0, None, 10))``, for fewer.
    random_seed
        An integer or a NumPy Generator.

    Returns
    -------
    xarray.Dataset
        A variable for each state, over ``(chain, draw, time)``. Without dynamical noise, each
        draw is an orbit of the map.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.linear_gaussian(dz.systems.local_level, [1.0, 2.0, None, 2.5, 4.0])
    >>> idata = dz.fit(model, random_seed=1, progressbar=False)
    >>> dz.smooth(model, idata)["x"].shape
    (4, 1000, 5)
    """
    (term,) = filtered_terms(model, only_one=True)
    posterior = idata["posterior"].to_dataset().transpose("chain", "draw", ...)
    shape = (posterior.sizes["chain"], posterior.sizes["draw"])
    names, rows, count = term.filter.system.state_names, len(term.data[0]), shape[0] * shape[1]
    if count * rows * len(names) > MAX_VALUES:
        raise ValueError(
            f"{count:,} draws of {rows:,} rows pass the limit of {MAX_VALUES:,} values. Select "
            "fewer draws, as in idata.isel(draw=slice(0, None, 10))."
        )
    values = {str(k): v.to_numpy().reshape(count, *v.shape[2:]) for k, v in posterior.items()}
    thetas = thetas_at(model, term, values, count)
    rng = np.random.default_rng(random_seed)
    states, pending = np.empty((count, rows * len(names))), np.arange(count)
    least = max(DEFAULT_ACCURACY, idata.attrs.get("accuracy", 0))
    for accuracy in range(least, min(least + 2, MAX_ACCURACY + 1)):
        seed = int(rng.integers(MAX_SEED))
        done, states[pending] = term.filter.run(
            "draw", thetas[pending], term.data, room=states.shape[1], accuracy=accuracy, seed=seed
        )
        pending = pending[~np.isfinite(done)]
        if not len(pending):
            break
    if len(pending) > TOLERATED * count:
        raise ValueError(
            f"The states cannot be drawn for {len(pending)} of the {count} draws. Either the fit "
            "belongs to another model, or the data are too few to determine a diffuse state."
        )
    if len(pending):
        states[pending] = np.nan
        warnings.warn(
            f"No orbit was found for {len(pending)} of the {count} draws, which are left as NaN. "
            "They lie at the very edge of the parameters that the data allow.",
            RuntimeWarning,
            stacklevel=2,
        )
    cube = term.filter.natural(states).reshape(*shape, rows, len(names))
    return xr.Dataset(
        {name: (("chain", "draw", "time"), cube[..., i]) for i, name in enumerate(names)},
        {"chain": posterior["chain"], "draw": posterior["draw"], "time": times_of(model, term)},
    )
