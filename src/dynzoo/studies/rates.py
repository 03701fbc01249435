"""How fast a posterior's spread falls with the number of rows."""

import numpy as np
from scipy import stats

from dynzoo.jit import Array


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
