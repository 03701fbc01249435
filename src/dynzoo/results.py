"""A fit's draws as the filters take them, and results for each series of a model."""

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from dynzoo.arguments import check_finite, check_known, check_sd
from dynzoo.distribution import Term
from dynzoo.filters.contract import DEFAULT_ACCURACY
from dynzoo.jit import Array
from dynzoo.systems.nonlinear import NOISES


def posterior_of(model: pm.Model, idata: Any) -> xr.Dataset:
    """The posterior of a fit, once it is seen to have this model's variables."""
    posterior = _posterior(idata)
    if absent := [each.name for each in model.root.free_RVs if each.name not in posterior]:
        raise ValueError(f"The fit has no {absent}, so it belongs to another model.")
    return posterior


def _posterior(idata: Any) -> xr.Dataset:
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata:
        raise TypeError(f"Expected all that dynzoo.fit returns, not a {type(idata).__name__}.")
    return idata["posterior"].to_dataset().transpose("chain", "draw", ...)


def parameters_of(idata: Any) -> dict[str, xr.DataArray]:
    """The variables of a fit's posterior, sampled paths aside."""
    return {str(k): v for k, v in _posterior(idata).items() if not any(map(is_time, v.dims))}


def is_time(dimension: Any) -> bool:
    """Whether a dimension grows with the series. It may have a prefix, such as a model's name."""
    return dimension == "time" or str(dimension).endswith(("::time", "_time"))


def entries(variables: Mapping[str, xr.DataArray]) -> Iterator[tuple[str, Array]]:
    """The label, such as ``phi[1]``, and the `(chains, draws)` of each number in the variables."""
    for name, variable in variables.items():
        labels = product(*(variable[dim].values for dim in variable.dims[2:]))
        for index, label in zip(np.ndindex(variable.shape[2:]), labels, strict=True):
            entry = f"{name}[{', '.join(map(str, label))}]" if label else name
            yield entry, variable.values[:, :, *index]


def flat_values(model: pm.Model, given: Any) -> tuple[dict[str, Array], int]:
    """Each variable's values along a leading axis, and their number, from a fit or a dict."""
    if isinstance(given, Mapping) and not isinstance(given, xr.DataTree | xr.Dataset):
        free = [variable.name for variable in model.root.free_RVs]
        check_known(given, "params, which holds only free parameters,", free)
        values = {name: check_finite(value, name)[None] for name, value in given.items()}
        for name, value in given.items():
            if name.split("::")[-1] in NOISES:
                check_sd(value, name)
        return values, 1
    posterior = posterior_of(model, given)
    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    return {str(k): v.values.reshape(count, *v.shape[2:]) for k, v in posterior.items()}, count


def fitted_data(idata: xr.DataTree, term: Term) -> xr.DataArray:
    """The series as it was fitted."""
    if "observed_data" not in idata or term.variable.name not in idata["observed_data"]:
        raise ValueError(f"The fit has no {term.variable.name}, so it belongs to another model.")
    return idata["observed_data"].to_dataset()[term.variable.name]


def accuracy_of(idata: Any) -> int:
    """The least accuracy at which to run a fit's filters again."""
    return max(DEFAULT_ACCURACY, int(getattr(idata, "attrs", {}).get("accuracy", 0)))


def for_each_series[T: (xr.Dataset, xr.DataArray)](
    terms: list[Term], function: Callable[[Term], T]
) -> T:
    """One series' result, or those of several along ``series``, with NaN where one has no row."""
    if len(terms) == 1:
        return function(terms[0])
    names = pd.Index([term.label for term in terms], name="series")
    joined = xr.concat(
        [function(term) for term in terms], names, join="outer", combine_attrs="drop"
    )
    return joined.transpose("chain", "draw", "series", ..., missing_dims="ignore")
