"""One fit of a study, as a worker runs it."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import xarray as xr

from dynzoo.fitting import ConvergenceWarning, fit
from dynzoo.sampling.checks import mixing
from dynzoo.sampling.population import ImpossibleData

PROBABILITY = 0.9  # of every interval in a study
MEASURES = ("mean", "sd", "width", "error", "coverage")
DIAGNOSTICS = ("r_hat", "ess")


@dataclass(frozen=True)
class Trial:
    factory: Callable[..., pm.Model]
    system: Any
    y: xr.DataArray
    options: Mapping[str, Any]  # for the factory
    truth: Mapping[str, Any]
    shape: tuple[int, int]
    seed: int

    def model(self) -> pm.Model:
        with pm.Model(model=None):  # a model that encloses the study is not to be added to
            return self.factory(self.system, self.y, **self.options)


@dataclass(frozen=True)
class Result:
    problems: str
    params: dict[str, dict[str, float]] = field(default_factory=dict)  # the truth and each measure


def run_trial(packed: bytes) -> Result:
    """Fit and summarise a `Trial`. It comes packed, since plain pickle refuses a lambda."""
    trial: Trial = cloudpickle.loads(packed)
    chains, draws = trial.shape
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        try:
            model = trial.model()
            idata = fit(
                model,
                draws=draws,
                chains=chains,
                cores=1,
                random_seed=trial.seed,
                progressbar=False,
            )
        except ImpossibleData as error:
            return Result(str(error))
    params = {}
    for name, variable in idata["posterior"].data_vars.items():
        if any(str(dim).endswith("time") for dim in variable.dims):
            continue
        truth = np.broadcast_to(trial.truth.get(str(name), np.nan), variable.shape[2:])
        labels = product(*(variable[dim].values for dim in variable.dims[2:]))
        for index, label in zip(np.ndindex(truth.shape), labels, strict=True):
            entry = f"{name}[{', '.join(map(str, label))}]" if label else str(name)
            params[entry] = _summarise(variable.values[:, :, *index], float(truth[index]))
    return Result(idata.attrs["problems"], params)


def _summarise(values: np.ndarray, truth: float) -> dict[str, float]:
    low, high = np.quantile(values, [0.5 - PROBABILITY / 2, 0.5 + PROBABILITY / 2])
    covered = np.nan if np.isnan(truth) else low <= truth <= high
    numbers = (
        values.mean(),
        values.std(),
        high - low,
        values.mean() - truth,
        covered,
        *mixing(values),
    )
    return dict(zip(("truth", *MEASURES, *DIAGNOSTICS), map(float, (truth, *numbers)), strict=True))
