"""Figures that ArviZ does not have."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

# Told apart with any colour vision, and by marker in grey.
STYLES = [("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "^"), ("#CC79A7", "D"), ("#E69F00", "v")]


def concentration(
    studies: xr.Dataset | Mapping[str, xr.Dataset], *, figure: Figure | None = None
) -> Figure:
    """The posterior sd against the number of rows, with a panel for each study.

    Parameters
    ----------
    studies
        A result of `dynzoo.concentration`, or a dict from titles to several.
    figure
        An empty figure to draw on, such as ``matplotlib.pyplot.figure()``. By default a new one.
    """
    figure, panels = _panels(studies, figure, "posterior sd")
    for axes, study in panels:
        for i, name in enumerate(study["param"].values):
            colour, marker = STYLES[i % len(STYLES)]
            each = study.sel(param=name)
            rate, low, high = (each[key].item() for key in ("rate", "rate_low", "rate_high"))
            axes.plot(each["n"], each["sd"], marker, color=colour, alpha=0.3, markersize=3)
            typical = np.exp(xr.ufuncs.log(each["sd"]).mean("replicate"))
            label = f"{name}: rate {rate:.2f} ({low:.2f} to {high:.2f})"
            axes.plot(each["n"], typical, color=colour, marker=marker, label=label)
        ends, top = study["n"].values[[0, -1]], 1.5 * study["sd"].max().item()
        axes.plot(
            ends,
            top * (ends / ends[0]) ** -0.5,
            ":",
            color="grey",
            label="rate 1/2, for comparison",
        )
        axes.legend(loc="lower left", frameon=False)
    return figure


def errors(
    studies: xr.Dataset | Mapping[str, xr.Dataset], *, figure: Figure | None = None
) -> Figure:
    """The posterior mean's actual error beside the posterior sd, which should foretell it.

    Both are root mean squares over the replicates. The arguments are as for `concentration`.
    """
    figure, panels = _panels(studies, figure, "root mean square")
    for axes, study in panels:
        typical = (study[["error", "sd"]] ** 2).mean("replicate") ** 0.5
        for i, name in enumerate(study["param"].values):
            colour, marker = STYLES[i % len(STYLES)]
            each = typical.sel(param=name)
            axes.plot(each["n"], each["error"], color=colour, marker=marker, label=f"{name}: error")
            axes.plot(each["n"], each["sd"], "--", color=colour)
        axes.plot([], [], "--", color="grey", label="posterior sd")
        axes.legend(loc="lower left", frameon=False)
    return figure


def _panels(
    studies: xr.Dataset | Mapping[str, xr.Dataset], figure: Figure | None, label: str
) -> tuple[Figure, list[tuple[Axes, xr.Dataset]]]:
    titled = {"": studies} if isinstance(studies, xr.Dataset) else studies
    figure = figure or Figure(figsize=(0.8 + 3.6 * len(titled), 4.2), layout="constrained")
    row = figure.subplots(1, len(titled), sharey=True, squeeze=False)[0]
    for axes, (title, study) in zip(row, titled.items(), strict=True):
        axes.set(xscale="log", yscale="log", xlabel="rows, n")
        axes.set_title(title, parse_math=False)
        axes.set_xticks(study["n"].values, [f"{n:,}" for n in study["n"].values])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.spines[["top", "right"]].set_visible(False)
    row[0].set_ylabel(label)
    return figure, list(zip(row, titled.values(), strict=True))
