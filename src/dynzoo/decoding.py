"""Which regime held at each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from dynzoo.arguments import check_finite, check_known
from dynzoo.distribution import Term
from dynzoo.filters.contract import Operation
from dynzoo.jit import Array
from dynzoo.likelihood import filtered_terms, thetas_at, times_of

BATCH_VALUES = 5_000_000  # probabilities held at once: 40 MB


def regimes(model: pm.Model, idata_or_params: xr.DataTree | Mapping[str, Any]) -> xr.Dataset:
    """Each regime's probability at each row given all the data, and the most likely path.

    Parameters
    ----------
    model
        A model with regimes, such as one from `dynzoo.models.hidden_markov`.
    idata_or_params
        Its fit, or a value for each free parameter.

    Returns
    -------
    xarray.Dataset
        ``probability`` over ``(time, regime)``, averaged over the posterior draws. ``most_likely``
        over ``time``: the single most probable path (Viterbi's) at the posterior mean of the
        parameters, or at the given values. For a model that has no such path, it is the most
        probable regime at each row.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.hidden_markov(dz.MarkovChain(2), [0.1, -0.2, None, 0.3, 2.8, 3.1])
    >>> params = {"transition": [[0.9, 0.1], [0.2, 0.8]], "mean": [0, 3], "sigma": 0.5}
    >>> dz.regimes(model, params)["most_likely"].values
    array([0, 0, 0, 0, 1, 1])
    """
    (term,) = filtered_terms(model, only_one=True)
    if term.filter.method.marginals is None:
        raise ValueError(
            f"This model's {term.filter.method.name} filter has no regimes. For its states, use "
            "dynzoo.smooth."
        )
    values, count = _draws(model, idata_or_params)
    # A system that does not count its regimes has two: before a change, and after it.
    rows, size = len(term.data[0]), getattr(term.filter.system, "regimes", 2)
    total, step = np.zeros(rows * size), max(BATCH_VALUES // (rows * size), 1)
    for first in range(0, count, step):
        batch = {name: value[first : first + step] for name, value in values.items()}
        thetas = thetas_at(model, term, batch, min(step, count - first))
        total += _run(term, "marginals", thetas, rows * size).sum(axis=0)
    probability = total.reshape(rows, size) / count
    if term.filter.method.most_likely is None:
        path = probability.argmax(axis=1)
    else:
        centre = {name: value.mean(axis=0, keepdims=True) for name, value in values.items()}
        path = _run(term, "most_likely", thetas_at(model, term, centre, 1), rows)[0].astype(int)
    return xr.Dataset(
        {"probability": (("time", "regime"), probability), "most_likely": ("time", path)},
        {"time": times_of(model, term), "regime": np.arange(size)},
    )


def _draws(model: pm.Model, given: Any) -> tuple[dict[str, Array], int]:
    """Each variable's values along a leading axis, and their number."""
    if isinstance(given, xr.DataTree):
        if "posterior" not in given:
            raise ValueError(
                f"The fit has no posterior, only {list(given)}. Pass all that fit gave."
            )
        posterior = given["posterior"].to_dataset().transpose("chain", "draw", ...)
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        return {str(k): v.values.reshape(count, *v.shape[2:]) for k, v in posterior.items()}, count
    if not isinstance(given, Mapping) or isinstance(given, xr.Dataset):
        raise TypeError(
            "regimes takes the DataTree that fit returns, or a dict from names to numbers, not a "
            f"{type(given).__name__}."
        )
    free = [variable.name for variable in model.root.free_RVs]
    check_known(given, "params, which holds only free parameters,", free)
    return {name: check_finite(value, name)[None] for name, value in given.items()}, 1


def _run(term: Term, operation: Operation, thetas: Array, room: int) -> Array:
    done, out = term.filter.run(operation, thetas, term.data, room=room)
    if not np.isfinite(done).all():
        raise ValueError(
            "The data are impossible at these parameters, so no regime has a probability. Check "
            "that each row of a transition sums to 1, and that the fit belongs to this model."
        )
    return out
