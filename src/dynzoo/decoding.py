"""Which regime held at each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from dynzoo.distribution import Term
from dynzoo.filters.contract import Operation
from dynzoo.jit import Array
from dynzoo.likelihood import filtered_terms, thetas_among, thetas_at, times_of
from dynzoo.results import flat_values, for_each_series

BATCH_VALUES = 5_000_000  # probabilities held at once: 40 MB


def regimes(model: pm.Model, idata_or_params: xr.DataTree | Mapping[str, Any]) -> xr.Dataset:
    """Each regime's probability at each row given all the data, and the most likely path.

    Parameters
    ----------
    model
        A model with regimes, from `dynzoo.models.hidden_markov` or `change_point`.
    idata_or_params
        Its fit, or a value for each free parameter.

    Returns
    -------
    xarray.Dataset
        ``probability`` over ``(time, regime)``, averaged over the posterior draws. ``most_likely``
        over ``time``: the single most probable path (Viterbi's) at the posterior mean of the
        parameters, or at the given values. For a change point it is the most probable regime at
        each row, and ``change`` is the probability that a row is the first of the new regime.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.hidden_markov(dz.MarkovChain(2), [0.1, -0.2, None, 0.3, 2.8, 3.1])
    >>> params = {"transition": [[0.9, 0.1], [0.2, 0.8]], "mean": [0, 3], "sigma": 0.5}
    >>> dz.regimes(model, params)["most_likely"].values
    array([0, 0, 0, 0, 1, 1])
    """
    terms, (values, count) = filtered_terms(model), flat_values(model, idata_or_params)
    return for_each_series(terms, lambda term: _of_series(model, term, values, count))


def _of_series(model: pm.Model, term: Term, values: dict[str, Array], count: int) -> xr.Dataset:
    if term.filter.method.marginals is None:
        raise ValueError(
            f"This model's {term.filter.method.name} filter has no regimes. For its states, use "
            "dynzoo.smooth."
        )
    # A system that does not count its regimes has two: before a change, and after it.
    rows, size = len(term.data[0]), getattr(term.filter.system, "regimes", 2)
    total, step = np.zeros(rows * size), max(BATCH_VALUES // (rows * size), 1)
    for first in range(0, count, step):
        thetas = thetas_among(model, term, values, range(count)[first : first + step])
        total += _run(term, "marginals", thetas, rows * size).sum(axis=0)
    probability = total.reshape(rows, size) / count
    if term.filter.method.most_likely is None:
        path = probability.argmax(axis=1)
    else:
        centre = {name: value.mean(axis=0, keepdims=True) for name, value in values.items()}
        path = _run(term, "most_likely", thetas_at(model, term, centre, 1), rows)[0].astype(int)
    result = xr.Dataset(
        {"probability": (("time", "regime"), probability), "most_likely": ("time", path)},
        {"time": times_of(model, term), "regime": np.arange(size)},
    )
    if not hasattr(term.filter.system, "regimes"):
        result["change"] = "time", np.maximum(np.diff(probability[:, 1], prepend=0.0), 0.0)
    return result


def _run(term: Term, operation: Operation, thetas: Array, room: int) -> Array:
    done, out = term.filter.run(operation, thetas, term.data, room=room)
    if not np.isfinite(done).all():
        raise ValueError(
            "The data are impossible at these parameters, so no regime has a probability. Check "
            "that each row of a transition sums to 1, and that the fit belongs to this model."
        )
    return out
