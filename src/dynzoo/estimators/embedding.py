"""Rebuild a state space from one observed column and its delays."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.spatial import KDTree
from scipy.special import entr

from dynzoo.arguments import check_count
from dynzoo.jit import Array
from dynzoo.series import as_series

FEWEST_VALUES = 50
LONGEST_LAG = 1000
RECOVERY = 1.02  # of the least information so far: a rise that is no accident of the histogram
# A neighbour is false if one more coordinate parts it this many times further, or this many data
# spreads.
STRETCH, FAR = 10.0, 2.0
PROBES = 2000


def embed(y: Any, *, dimension: int | None = None, lag: int | None = None) -> xr.DataArray:
    """The delay vectors ``(y[k], y[k + lag], ..., y[k + (dimension - 1) * lag])``.

    Parameters
    ----------
    y
        One column with even steps. A gap is NaN in every vector that touches it.
    dimension, lag
        By default those of `choose_dimension` and `choose_lag`.

    Returns
    -------
    xarray.DataArray
        Over ``(time, delay)``, with the attributes ``dimension`` and ``lag``.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.estimators.embed([1, 2, 3, 4, 5], dimension=2, lag=3).values
    array([[1., 4.],
           [2., 5.]])
    """
    series = as_series(y, [None])
    lag = choose_lag(y) if lag is None else check_count(lag, "lag")
    dimension = choose_dimension(y, lag=lag) if dimension is None else dimension
    vectors = delayed(series.values, check_count(dimension, "dimension"), lag)
    coords = {"time": series.times[: len(vectors)].to_numpy(), "delay": lag * np.arange(dimension)}
    return xr.DataArray(vectors, coords, name="y", attrs={"dimension": dimension, "lag": lag})


def choose_lag(y: Any) -> int:
    """The first minimum of the mutual information between ``y[k]`` and ``y[k + lag]``.

    If their correlation falls below 1/e sooner, it is that lag, which for a chaotic map is 1.

    Examples
    --------
    >>> import dynzoo as dz, numpy as np
    >>> noise = np.random.default_rng(1).normal(0, 0.2, 20_000)
    >>> dz.estimators.choose_lag(np.sin(2 * np.pi * np.arange(20_000) / 40.1) + noise)
    8
    """
    values = _column(y)
    seen, centred = np.isfinite(values), (values - np.nanmean(values)) / np.nanstd(values)
    bins = int(np.clip(np.sqrt(seen.sum() / 5), 4, 32))
    edges = np.histogram_bin_edges(values[seen], bins)[1:-1]
    cells = np.where(seen, np.digitize(values, edges), bins)
    best, least, longest = 1, np.inf, min(LONGEST_LAG, len(values) // 4)
    for lag in range(1, longest + 1):
        counts = np.bincount(cells[lag:] * (bins + 1) + cells[:-lag], minlength=(bins + 1) ** 2)
        table = counts.reshape(bins + 1, -1)[:bins, :bins]
        if not (pairs := table.sum()):
            continue
        joint = table / pairs
        information = entr(joint.sum(0)).sum() + entr(joint.sum(1)).sum() - entr(joint).sum()
        if information > RECOVERY * least:
            return best
        if np.nansum(centred[lag:] * centred[:-lag]) < pairs * np.exp(-1):
            return lag
        if information < least:
            best, least = lag, information
    raise ValueError(
        f"y still resembles itself at a lag of {longest}, as under a trend. Remove the trend, keep "
        "fewer rows of a longer span, or give lag."
    )


def choose_dimension(
    y: Any, *, lag: int | None = None, share: float = 0.02, largest: int = 10
) -> int:
    """The fewest delays at which nearest neighbours stay near when one more is added.

    Parameters
    ----------
    y, lag
        As for `embed`.
    share
        The share of false neighbours to tolerate. Noise makes some at every dimension.
    largest
        The last dimension to try.

    Raises
    ------
    ValueError
        If no dimension is enough. It lists the shares.

    Examples
    --------
    >>> import dynzoo as dz
    >>> y = dz.simulate(dz.systems.logistic, {"r": 3.9}, n=1000, random_seed=1)["y"]
    >>> dz.estimators.choose_dimension(y)
    1
    """
    if not (isinstance(share, int | float) and 0 <= share < 1):
        raise ValueError(f"share must be at least 0 and below 1, not {share!r}.")
    values, shares = _column(y), []
    lag = choose_lag(y) if lag is None else check_count(lag, "lag")
    for dimension in range(1, check_count(largest, "largest") + 1):
        shares.append(_false_share(values, dimension, lag))
        if shares[-1] <= share:
            return dimension
    raise ValueError(
        f"The shares of false neighbours in dimensions 1 to {largest} are "
        f"{np.round(shares, 3).tolist()}, all above {share}. The series is noisy or has many "
        "dimensions: denoise it, raise share, or give the dimension."
    )


def delayed(values: Array, dimension: int, lag: int) -> Array:
    """`(rows, columns)` as `(fewer rows, dimension * columns)`, oldest first."""
    if (count := len(values) - (dimension - 1) * lag) < 1:
        raise ValueError(
            f"y has {len(values)} rows, too few for {dimension} coordinates at a lag of {lag}."
        )
    return np.hstack([values[i * lag : i * lag + count] for i in range(dimension)])


def _column(y: Any) -> Array:
    values = as_series(y, [None]).values[:, 0]
    if (count := np.isfinite(values).sum()) < FEWEST_VALUES or np.nanmin(values) == np.nanmax(
        values
    ):
        raise ValueError(
            f"y has {count} values from {np.nanmin(values):g} to {np.nanmax(values):g}. Choosing "
            f"an embedding needs {FEWEST_VALUES} that vary; otherwise give dimension and lag."
        )
    return values


def _false_share(values: Array, dimension: int, lag: int) -> float:
    vectors = delayed(values[:, None], dimension + 1, lag)
    times = np.flatnonzero(np.isfinite(vectors).all(axis=1))
    # Rows within a lag of each other are close by time alone, so enough are fetched to pass them.
    if len(times) < (count := 2 * lag + 2):
        raise ValueError(
            f"y has {len(times)} vectors of {dimension + 1} delays at a lag of {lag} without a "
            "gap, too few to compare. Give a shorter lag, or the dimension."
        )
    vectors, probes = vectors[times], np.arange(0, len(times), -(-len(times) // PROBES))
    distances, found = KDTree(vectors[:, :-1]).query(vectors[probes, :-1], count)
    first = np.arange(len(probes)), np.argmax(np.abs(times[found] - times[probes, None]) > lag, 1)
    near, parted = distances[first], np.abs(vectors[found[first], -1] - vectors[probes, -1])
    # Rounded data coincide, so a distance is known only to their last digit.
    spread, digit = np.nanstd(values), np.diff(np.unique(values[np.isfinite(values)])).min()
    stretched = parted > STRETCH * np.maximum(near, max(min(digit, 0.01 * spread), 1e-9 * spread))
    return float(np.mean(stretched | (np.hypot(near, parted) > FAR * spread)))
