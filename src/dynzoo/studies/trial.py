"""One fit of a study, as a worker runs it. Only a summary of fixed size comes back."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from dynzoo.fitting import fit
from dynzoo.jit import Array
from dynzoo.results import entries, parameters_of
from dynzoo.sampling.population import ImpossibleData
from dynzoo.smoothing import smooth
from dynzoo.studies.measures import quantiles_of, summarise

STATE_DRAWS = 250  # for each chain: every draw of a first state costs a whole path


@dataclass(frozen=True)
class Result:
    problems: str
    params: dict[str, dict[str, float]] = field(default_factory=dict)  # the truth and each measure
    quantiles: dict[str, Array] = field(default_factory=dict)
    misfit_reason: str = ""
    storable: bool = True  # not after an error, which a rerun may not meet again

    @classmethod
    def of_error(cls, error: BaseException) -> Result:
        return cls(f"{type(error).__name__}: {error}", storable=False)


@dataclass(frozen=True)
class Trial:
    factory: Callable[..., pm.Model]
    system: Any
    y: xr.DataArray
    options: Mapping[str, Any]  # for the factory
    truth: Mapping[str, Any]
    shape: tuple[int, int]
    seed: int
    first_state: bool = False

    @property
    def cost(self) -> int:
        return self.y.sizes["time"]

    def model(self) -> pm.Model:
        return build_model(self.factory, self.system, self.y, self.options)

    def run(self) -> Result:
        chains, draws = self.shape
        rng = np.random.default_rng(self.seed)
        model = self.model()
        try:
            idata = fit(
                model, draws=draws, chains=chains, cores=1, random_seed=rng, progressbar=False
            )
        except ImpossibleData as error:
            return Result(str(error))
        variables = parameters_of(idata)
        if self.first_state and not idata.attrs["problems"]:
            thinned = idata.isel(draw=slice(0, None, -(-draws // STATE_DRAWS)))
            for name, path in smooth(model, thinned, random_seed=rng).isel(time=0).items():
                variables.setdefault(str(name), path.dropna("draw"))
        params, quantiles = {}, {}
        for label, values, truth in _entries(variables, self.truth):
            params[label], quantiles[label] = summarise(values, truth, rng), quantiles_of(values)
        return Result(idata.attrs["problems"], params, quantiles, idata.attrs["misfit_reason"])


def build_model(
    factory: Callable[..., pm.Model], system: Any, y: xr.DataArray, options: Mapping[str, Any]
) -> pm.Model:
    """Call a factory, out of reach of any model that encloses the study."""
    with pm.Model(model=None), warnings.catch_warnings(action="ignore"):
        model = factory(system, y, **options)
    if not isinstance(model, pm.Model):
        raise TypeError(f"The factory must return a pm.Model, but it returned {model!r}.")
    return model


def _entries(
    variables: Mapping[str, xr.DataArray], truths: Mapping[str, Any]
) -> Iterator[tuple[str, Array, float]]:
    """The label, the `(chains, draws)` and the truth of each number in the variables."""
    for name, variable in variables.items():
        try:
            known = truths.get(name, truths.get(name.split("::", 1)[-1], np.nan))
            truth = np.broadcast_to(known, variable.shape[2:])
        except ValueError:  # the data come from a model in which this name has another shape
            truth = np.full(variable.shape[2:], np.nan)
        for (label, draws), each in zip(entries({name: variable}), truth.flat, strict=True):
            yield label, draws.astype(float), float(each)
