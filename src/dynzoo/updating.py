"""Add new rows to a finished fit."""

import numpy as np
import pymc as pm
import xarray as xr

from dynzoo.arguments import Seed
from dynzoo.fitting import run_fit
from dynzoo.likelihood import filtered_terms, times_of
from dynzoo.results import fitted_data, posterior_of


def update(
    model: pm.Model,
    idata: xr.DataTree,
    *,
    cores: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """Fit a longer series, starting from the fit of its first rows.

    The old draws are reweighted, which takes one likelihood each. If too few of them count, they
    start the sampler instead. The result passes the same checks as that of `fit`.

    Parameters
    ----------
    model
        The model of the whole series, old rows and new.
    idata
        The fit of the same model to the old rows.
    cores, random_seed, progressbar
        As for `fit`.

    Examples
    --------
    >>> import dynzoo as dz
    >>> nile, level = dz.datasets.nile(), dz.systems.local_level
    >>> old = dz.fit(dz.models.linear_gaussian(level, nile[:98]), random_seed=1, progressbar=False)
    >>> new = dz.update(dz.models.linear_gaussian(level, nile), old, progressbar=False)
    >>> new.attrs["sampler"]
    'reweighting'
    """
    posterior, lengths = posterior_of(model, idata), []
    for term in filtered_terms(model):
        term.filter.kernel("likelihood")
        old = fitted_data(idata, term)
        lengths.append(rows := len(old))
        same_values = np.array_equal(
            old.values.ravel(), term.data[0][:rows].ravel(), equal_nan=True
        )
        if not (same_values and np.array_equal(old[old.dims[0]], times_of(model, term)[:rows])):
            raise ValueError(
                f"The model's series must begin with the {rows} rows that were fitted. Build it on "
                "the old rows followed by the new, or use dynzoo.fit for other data."
            )
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    # Draws that failed their checks are nothing to build on.
    earlier = (idata, max(lengths)) if idata.attrs.get("converged") else None
    return run_fit(model, shape, cores, random_seed, progressbar, earlier)
