"""How fast a posterior's spread falls with the number of rows."""

import numpy as np
import xarray as xr
from scipy import stats

from dynzoo.jit import Array
from dynzoo.studies.measures import PROBABILITY


def estimate_rate(sizes: Array, sds: Array, probability: float) -> tuple[float, float, float]:
    """The r of sd = c * n^-r, with an interval, from `(sizes, replicates)` sds. NaN is left out.

    A replicate's sizes are prefixes of one series, so their errors are not independent. Each
    replicate therefore gives one slope, and the interval is Student's for their mean. A lone
    replicate has only the scatter about its own line to go by.
    """
    usable = [(np.log(sizes[sd > 0]), np.log(sd[sd > 0])) for sd in sds.T if np.sum(sd > 0) > 1]
    if not usable:
        return np.nan, np.nan, np.nan
    lines = [stats.linregress(*pair) for pair in usable]
    rates = -np.array([line.slope for line in lines])
    if len(lines) > 1:
        error, freedom = stats.sem(rates), len(rates) - 1
    else:
        error, freedom = lines[0].stderr, len(usable[0][0]) - 2
    half = error * stats.t.ppf(0.5 + probability / 2, freedom)
    return rates.mean(), rates.mean() - half, rates.mean() + half


def with_rates(study: xr.Dataset) -> xr.Dataset:
    """Add the rate over all sizes, and the local rate from each size's predecessor to it."""
    sizes, sds = study["n"].values, study["sd"].transpose("param", "n", "replicate").values
    rates = np.reshape([estimate_rate(sizes, sd, PROBABILITY) for sd in sds], (-1, 3))
    for name, column in zip(("rate", "rate_low", "rate_high"), rates.T, strict=True):
        study[name] = "param", column
    log_sd = xr.ufuncs.log(study["sd"].where(study["sd"] > 0))
    log_n = xr.ufuncs.log(study["n"].astype(float))
    slopes = (log_sd.shift(n=1) - log_sd) / (log_n - log_n.shift(n=1))
    return study.assign(local_rate=slopes.mean("replicate"))
