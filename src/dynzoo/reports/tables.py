"""A fit's parameters and its forecast as tables, and as text."""

import numpy as np
import pandas as pd
import xarray as xr

from dynzoo.plots.canvas import QUANTILES, each_line, quantiles
from dynzoo.results import entries, parameters_of
from dynzoo.sampling.checks import mixing

LEVELS = [f"q{round(100 * each):02}" for each in QUANTILES]
HEADINGS = {
    "q05": "5%",
    "q50": "median",
    "q95": "95%",
    "r_hat": "R-hat",
    "ess": "ESS",
}


def parameter_table(idata: xr.DataTree) -> pd.DataFrame:
    """The mean, sd, quantiles, R-hat and effective sample size of each parameter."""
    rows = [
        (name, draws.mean(), draws.std(), *quantiles(draws.ravel()), *map(float, mixing(draws)))
        for name, draws in entries(parameters_of(idata))
    ]
    return pd.DataFrame(rows, columns=["parameter", "mean", "sd", *LEVELS, "r_hat", "ess"])


def forecast_table(future: xr.Dataset) -> pd.DataFrame:
    """The quantiles of the forecast at each time, among the draws that have not escaped."""
    parts = []
    for label, line in each_line(future["y"]):
        line = line.dropna("time", how="all") if "series" in line.coords else line
        draws = line.transpose(..., "time").values.reshape(
            line.sizes["chain"] * line.sizes["draw"], -1
        )
        keys = {"time": line["time"].values} | ({"column": label} if label else {})
        parts.append(pd.DataFrame(keys | dict(zip(LEVELS, quantiles(draws), strict=True))))
    return pd.concat(parts, ignore_index=True)


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Either table for reading: a median and its 90% interval, in the digits that they merit."""
    text = table[[name for name in ("parameter", "time", "column") if name in table]].astype(str)
    if "time" in table and table["time"].dtype.kind == "f":
        text["time"] = table["time"].map("{:.10g}".format)
    widths = table["q95"] - table["q05"]
    for name in ("q50", "q05", "q95"):
        text[name] = [_to_width(*pair) for pair in zip(table[name], widths, strict=True)]
    for name, form in (("r_hat", "{:.3f}"), ("ess", "{:,.0f}")):
        if name in table:
            text[name] = table[name].map(form.format)
    return text.rename(columns=HEADINGS)


def _to_width(value: float, width: float) -> str:
    """Down to about a hundredth of the interval's width."""
    if not np.isfinite(value):
        return "-"
    if not (value and 0 < width < np.inf):
        return f"{value:.6g}"
    places = 2 - int(np.floor(np.log10(width)))
    if 1e-4 <= max(abs(value), width) < 1e9:
        return f"{value:.{max(places, 0)}f}"
    return f"{value:.{max(places + int(np.floor(np.log10(abs(value)))), 0)}e}"
