"""Lay the results of many fits out as one Dataset."""

import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from dynzoo.fitting import ConvergenceWarning
from dynzoo.storage import FORMAT_VERSION
from dynzoo.studies.measures import DIAGNOSTICS, LEVELS, MEASURES, PROBABILITY
from dynzoo.studies.trial import Result

type Studies = xr.Dataset | Mapping[str, xr.Dataset]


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


def join_settings(studies: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Stack studies of the same series. Where a setting lacks a parameter, its verdict is ""."""
    params = list(dict.fromkeys(name for each in studies.values() for name in each["param"].values))
    words = {"verdict": "", "evidence": ""}
    aligned = [
        each.reindex(param=np.array(params, dtype=str), fill_value=words).assign(
            model=each.attrs["model"]
        )
        for each in studies.values()
    ]
    study = xr.concat(aligned, "setting", data_vars="all", join="exact")
    study["truth"] = study["truth"].dims[1:], np.fmax.reduce(study["truth"].values)
    study.attrs = {name: value for name, value in study.attrs.items() if name != "model"}
    return study.assign_coords(setting=list(studies))


def by_title(studies: Studies) -> dict[str, xr.Dataset]:
    """One study or a dict of them, taken apart into a study for each setting."""
    titled = {"": studies} if isinstance(studies, xr.Dataset) else studies
    if not (isinstance(titled, Mapping) and titled) or not all(
        isinstance(each, xr.Dataset) and "converged" in each for each in titled.values()
    ):
        raise TypeError(
            "Expected a result of dynzoo.concentration or dynzoo.calibrate, or a dict from titles "
            f"to several, not this {type(studies).__name__}."
        )
    parts = {}
    for title, study in titled.items():
        if study.attrs.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise ValueError(
                f"The study has the format {study.attrs['format_version']}, and this dynzoo reads "
                f"up to {FORMAT_VERSION}. Upgrade dynzoo."
            )
        if "setting" not in study.coords:
            parts[title] = study
            continue
        for name in np.atleast_1d(study["setting"]):
            part = study.sel(setting=name) if "setting" in study.dims else study
            part = part.isel(param=(part["verdict"] != "").values).drop_vars("setting")
            parts[f"{title}: {name}" if title else str(name)] = part.assign_attrs(
                model=part["model"].item()
            )
    return parts
