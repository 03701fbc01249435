"""The columns of a file that a system observes, and those that it takes as covariates."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr

from dynzoo import datasets
from dynzoo.arguments import check_choice, check_known
from dynzoo.cli.options import READING
from dynzoo.reading import read_series

DATASET = "dataset:"


def reading_options(options: Namespace) -> dict[str, Any]:
    """The arguments of `read_series` that were given as flags."""
    given = {name: getattr(options, name) for name in (*READING, "missing")}
    given["header"] = False if options.header == 0 else options.header
    return {name: value for name, value in given.items() if value is not None}


def covariate_columns(system: Any, renamed: Mapping[str, str]) -> dict[str, str]:
    """The column of each of the system's covariates."""
    names = getattr(system, "covariates", ())
    check_known(renamed, "--covariate", names)
    return {name: renamed.get(name, name) for name in names}


def read_data(options: Namespace, system: Any, is_panel: bool = False) -> xr.Dataset:
    """`y` over `(time, column)`, and `covariates` over `(time, covariate)` if there are any."""
    inputs = covariate_columns(system, options.covariate)
    wanted = options.columns and list(dict.fromkeys([*options.columns, *inputs.values()]))
    table = _read(options.file, wanted, reading_options(options))
    covariates = _covariates(table, inputs, options.file)
    names = options.columns or [name for name in table if name not in inputs.values()]
    if not is_panel and len(names) != len(system.columns):
        raise ValueError(
            f"The system observes {len(system.columns)} column(s), but there are {len(names)}: "
            f"{names[:8]}. Choose with --columns, or fit each as a series with --panel."
        )
    data = xr.Dataset({"y": xr.DataArray(table[names], dims=("time", "column"))})
    if inputs:
        data["covariates"] = xr.DataArray(covariates, dims=("time", "covariate"))
    return data


def series_of(data: xr.Dataset) -> xr.DataArray:
    """`y` as the factories take it."""
    return data["y"] if data.sizes["column"] > 1 else data["y"].squeeze("column", drop=True)


def covariates_of(data: xr.Dataset) -> Any:
    """The covariates as a table, or None."""
    return data["covariates"].to_pandas() if "covariates" in data else None


def read_covariates(
    file: str | None, flag: str, inputs: Mapping[str, str], reading: Mapping[str, Any]
) -> pd.DataFrame | None:
    """The covariates in a file of their own, which must be given just if the system has any."""
    if file is None and inputs:
        raise ValueError(f"The system takes {list(inputs.values())}. Give them in {flag} FILE.")
    if file is not None and not inputs:
        raise ValueError(f"{flag} gives covariates, but the system takes none.")
    if file is None:
        return None
    return _covariates(_read(file, list(dict.fromkeys(inputs.values())), reading), inputs, file)


def _read(file: str, columns: list[str] | None, reading: Mapping[str, Any]) -> pd.DataFrame:
    if file.startswith(DATASET):
        check_choice(name := file.removeprefix(DATASET), "A data set", datasets.names())
        if reading:
            raise ValueError(f"{file} is no file, so of the reading flags it takes only --columns.")
        array = getattr(datasets, name)()
    else:
        array = read_series(file, columns=columns, **reading)
    table = array.to_pandas() if array.ndim == 2 else array.to_pandas().to_frame(array.name)
    check_known(columns or (), "--columns", list(table))
    return table


def _covariates(table: pd.DataFrame, inputs: Mapping[str, str], file: str) -> pd.DataFrame:
    for name, column in inputs.items():
        if column not in table:
            raise ValueError(
                f"The system takes the covariate {name}, but {file} has only {list(table)}. Name "
                f"its column with --covariate {name}=COLUMN."
            )
    return table[list(inputs.values())].set_axis(list(inputs), axis=1)
