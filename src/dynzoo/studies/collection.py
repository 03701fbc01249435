"""Lay the results of many fits out as one Dataset."""

import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from dynzoo.fitting import FORMAT_VERSION, ConvergenceWarning
from dynzoo.studies.measures import DIAGNOSTICS, LEVELS, MEASURES, PROBABILITY
from dynzoo.studies.trial import Result


def collect(results: Sequence[Result], coords: Mapping[str, Sequence[Any]]) -> xr.Dataset:
    """`results` fill the grid of `coords`, row by row. A failed fit's measures are NaN."""
    dims, shape = tuple(coords), tuple(map(len, coords.values()))
    params = list(dict.fromkeys(name for each in results for name in each.params))
    study = xr.Dataset(
        coords={
            **{dim: list(values) for dim, values in coords.items()},
            "param": np.array(params, dtype=str),
            "level": LEVELS,
        },
        attrs={
            "format_version": FORMAT_VERSION,
            "dynzoo_version": version("dynzoo"),
            "probability": PROBABILITY,
        },
    )
    for name in ("problems", "misfit_reason"):
        study[name] = dims, np.reshape([getattr(each, name) for each in results], shape)
    study["converged"], study["misfit"] = study["problems"] == "", study["misfit_reason"] != ""
    for name in ("truth", *MEASURES, *DIAGNOSTICS):
        values = [[each.params.get(p, {}).get(name, np.nan) for p in params] for each in results]
        study[name] = (*dims, "param"), np.reshape(values, (*shape, len(params)))
    absent = np.full(len(LEVELS), np.nan)
    quantiles = [[each.quantiles.get(p, absent) for p in params] for each in results]
    study["quantiles"] = (
        (*dims, "param", "level"),
        np.reshape(quantiles, (*shape, len(params), len(LEVELS))),
    )
    study.update(study[[*MEASURES, "quantiles"]].where(study["converged"]))
    if not study["converged"].any():
        warnings.warn(
            f"Every fit of the study failed. The first: {results[0].problems}",
            ConvergenceWarning,
            stacklevel=3,
        )
    return study
