"""Point estimators, run on the same prefixes as the posterior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from dynzoo.studies.trial import Result

type Estimator = Callable[[Any, xr.DataArray], Any]


@dataclass(frozen=True)
class Estimate:
    estimator: Estimator
    system: Any
    y: xr.DataArray

    @property
    def cost(self) -> int:
        return self.y.sizes["time"]

    def run(self) -> Result:
        params = self.estimator(self.system, self.y).params
        # Nothing tells an estimator from its edited self, so a store does not keep its results.
        return Result("", {k: {"mean": float(v)} for k, v in params.items()}, storable=False)


def check_estimators(estimators: Any) -> Mapping[str, Estimator]:
    """A dict from names to functions, which may be empty."""
    given = {} if estimators is None else estimators
    if not isinstance(given, Mapping) or not all(
        isinstance(name, str) and callable(each) for name, each in given.items()
    ):
        raise TypeError(
            f"estimators must be a dict from names to functions of (system, y), not {estimators!r}."
        )
    return given


def with_estimates(study: xr.Dataset, names: list[str], results: Sequence[Result]) -> xr.Dataset:
    """Add `results`, which fill the grid `(n, replicate, estimator)` row by row."""
    dims = "n", "replicate", "estimator"
    shape, params = (study.sizes["n"], study.sizes["replicate"], len(names)), study["param"].values
    values = [[each.params.get(p, {}).get("mean", np.nan) for p in params] for each in results]
    study = study.assign_coords(estimator=names)
    study["estimate"] = (*dims, "param"), np.reshape(values, (*shape, len(params)))
    study["estimator_error"] = study["estimate"] - study["truth"]
    study["estimator_problems"] = dims, np.reshape([each.problems for each in results], shape)
    return study
