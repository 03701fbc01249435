"""Draw the states that a filter integrated out."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

import numpy as np
import pymc as pm
import xarray as xr
from loky import cpu_count

from dynzoo.arguments import Seed
from dynzoo.distribution import Term
from dynzoo.filters.contract import MAX_ACCURACY, MAX_SEED
from dynzoo.jit import Array
from dynzoo.likelihood import filtered_terms, thetas_among, times_of
from dynzoo.results import accuracy_of, flat_values, for_each_series, posterior_of

MAX_VALUES = 500_000_000  # 4 GB
BATCH_VALUES, BATCH_DRAWS = 2_000_000, 100  # for a thread at a time
TRIALS = 8  # draws that are made both from the last rows and from all, across the chains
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
        A variable for each state, over ``(chain, draw, time)``, and over ``series`` if there are
        several. Without dynamical noise, each draw is an orbit of the system.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.linear_gaussian(dz.systems.local_level, [1.0, 2.0, None, 2.5, 4.0])
    >>> idata = dz.fit(model, random_seed=1, progressbar=False)
    >>> dz.smooth(model, idata)["x"].shape
    (4, 1000, 5)
    """
    terms, posterior = filtered_terms(model), posterior_of(model, idata)
    (values, count), rng = flat_values(model, idata), np.random.default_rng(random_seed)

    def of_series(term: Term) -> xr.Dataset:
        rows = len(term.data[0])
        check_size(count, rows * len(terms) * len(term.filter.system.state_names))
        states = draw_states(model, term, values, count, rows, accuracy_of(idata), rng)
        return as_states(term, states, posterior).assign_coords(time=times_of(model, term))

    return for_each_series(terms, of_series)


def check_size(draws: int, width: int) -> None:
    if draws * width > MAX_VALUES:
        raise ValueError(
            f"{draws:,} draws of {width:,} values each pass the limit of {MAX_VALUES:,}. Select "
            "fewer draws, as in idata.isel(draw=slice(0, None, 10))."
        )


def as_states(term: Term, states: Array, posterior: xr.Dataset) -> xr.Dataset:
    """Name the `(draws, rows, states)` that the kernels gave."""
    cube = term.filter.natural(states).reshape(posterior.sizes["chain"], -1, *states.shape[1:])
    names = term.filter.system.state_names
    return xr.Dataset(
        {name: (("chain", "draw", "time"), cube[..., i]) for i, name in enumerate(names)},
        {"chain": posterior["chain"], "draw": posterior["draw"]},
    )


def batches(count: int, width: int) -> list[range]:
    """Few enough draws at a time to bound the memory, and to obey Ctrl-C."""
    size = int(np.clip(BATCH_VALUES // width, 1, BATCH_DRAWS))
    return [range(first, min(first + size, count)) for first in range(0, count, size)]


def _tail_suffices(term: Term, thetas: Array, room: int, accuracy: int, seed: int) -> bool:
    """Whether some draws of only the last `room` values are those of all, and are had sooner.

    A filter that prunes cannot tell from the last rows that earlier ones would bring back what it
    dropped, as where the data slip a phase of a cycle.
    """
    whole = len(term.data[0]) * len(term.filter.system.state_names)
    (partial, tail), (total, full) = (
        term.filter.run("draw", thetas, term.data, room=each, accuracy=accuracy, seed=seed)
        for each in (room, whole)
    )
    ended_early = bool(np.any(np.abs(partial - total) > 0))
    return ended_early and np.array_equal(tail, full[:, -room:], equal_nan=True)


def draw_states(
    model: pm.Model,
    term: Term,
    values: dict[str, Array],
    count: int,
    kept: int,
    least: int,
    rng: np.random.Generator,
) -> Array:
    """The states `(count, kept, states)` at the last `kept` rows. Each draw gets two tries."""
    size, seed = len(term.filter.system.state_names), int(rng.integers(MAX_SEED))
    states, failed = np.empty((count, kept * size)), np.ones(count, bool)
    term.filter.load("draw")
    method, rows = term.filter.method, len(term.data[0])
    is_short = method.draws_tail and kept < rows
    if is_short and not method.exact:
        tried = thetas_among(model, term, values, range(0, count, -(-count // TRIALS)))
        is_short = _tail_suffices(term, tried, kept * size, least, seed)
    room = size * (kept if is_short else rows)

    def fill(batch: range, thetas: Array) -> None:
        for accuracy in range(least, min(least + 2, MAX_ACCURACY + 1)):
            pending = batch.start + np.flatnonzero(failed[batch])
            done, out = term.filter.run(
                "draw",
                thetas[pending - batch.start],
                term.data,
                room=room,
                accuracy=accuracy,
                seed=seed + batch.start + count * (accuracy - least),
            )
            states[pending], failed[pending] = out[:, room - kept * size :], ~np.isfinite(done)

    with ThreadPoolExecutor(cores := cpu_count()) as threads:
        for group in batched(batches(count, rows * size), cores, strict=False):
            thetas = [thetas_among(model, term, values, batch) for batch in group]
            list(threads.map(fill, group, thetas))
    if failed.mean() > TOLERATED:
        raise ValueError(
            f"The states cannot be drawn for {failed.sum()} of the {count} draws. Either no "
            "orbit explains the data, as in a fit that is marked as a misfit; or the data are too "
            "few to determine a diffuse state, or to follow chaos across a gap; or the fit is of "
            "another model."
        )
    if failed.any():
        states[failed] = np.nan
        warnings.warn(
            f"No orbit was found for {failed.sum()} of the {count} draws, which are left as NaN. "
            "They lie at the very edge of the parameters that the data allow.",
            RuntimeWarning,
            stacklevel=5,
        )
    return states.reshape(count, kept, size)
