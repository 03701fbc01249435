"""Figures over time: hidden states, forecasts and regimes."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from matplotlib.figure import Figure

from dynzoo.arguments import Seed, check_count
from dynzoo.distribution import Term
from dynzoo.likelihood import filtered_terms, times_of
from dynzoo.plots import canvas
from dynzoo.plots.canvas import MAX_PANELS, MAX_POINTS, wrapped
from dynzoo.plots.draws import column_labels, thinned
from dynzoo.plots.studies import STYLES
from dynzoo.results import accuracy_of, flat_values
from dynzoo.smoothing import draw_states
from dynzoo.systems import Linear, Map

STATE_DRAWS = 200
ROWS, MAP_ROWS = 1000, 100  # a map may cross its whole range at every step
FEWEST_PAST_ROWS, PAST_PER_STEP = 60, 3  # shown before a forecast


def states(
    model: pm.Model,
    idata: xr.DataTree,
    *,
    rows: int | None = None,
    name: str = "y",
    random_seed: Seed = None,
) -> Figure:
    """Each hidden state given all the data, with its bands, and with the data where it is seen.

    Parameters
    ----------
    model, idata
        A model and its fit.
    rows
        How many of the last rows to draw: by default 100 for a map, and otherwise 1,000.
    name
        What to call a lone column of data.
    random_seed
        An integer or a NumPy Generator.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.linear_gaussian(dz.systems.local_level, dz.datasets.nile())
    >>> idata = dz.fit(model, random_seed=1, progressbar=False)
    >>> dz.plots.states(model, idata).axes[0].get_ylabel()
    'x'
    """
    terms, rng = filtered_terms(model), np.random.default_rng(random_seed)
    values, count = flat_values(model, thinned(model, idata, STATE_DRAWS))
    panels: list[tuple[str, pd.Index, Any, Any]] = []
    total = 0
    for term in terms:
        system, seen = term.filter.system, _seen_states(term)
        total += len(system.state_names) + seen.count(None)
        if len(panels) >= MAX_PANELS:
            continue
        usual = MAP_ROWS if isinstance(system, Map) else ROWS
        kept = min(usual if rows is None else check_count(rows, "rows"), len(term.data[0]))
        drawn = term.filter.natural(
            draw_states(model, term, values, count, kept, accuracy_of(idata), rng)
        )
        times, y = times_of(model, term)[-kept:], term.data[0][-kept:]
        for i, label in enumerate(column_labels(model, term, name)):
            if seen[i] is None:
                panels.append((label, times, None, y[:, i]))
        for i, state in enumerate(system.state_names):
            label = ", ".join(filter(None, [term.label, state]))
            panels.append((label, times, drawn[..., i], y[:, seen.index(i)] if i in seen else None))
    figure, column = canvas.stacked(len(panels))
    for axes, (label, times, draws, data) in zip(column, panels, strict=False):
        x = canvas.time_axis(axes, times)
        if data is not None:
            canvas.draw_points(axes, x, data)
        if draws is not None:
            canvas.draw_bands(axes, x, draws)
        axes.set_ylabel(wrapped(label))
    return canvas.finished(figure, total - len(column))


def _seen_states(term: Term) -> list[int | None]:
    """For each column, the number of the state that it measures directly, if any."""
    system = term.filter.system
    if term.filter.family.name == "binomial":  # counts of successes, where the state is a chance
        return [None] * len(system.columns)
    if not isinstance(system, Linear):
        names = system.state_names
        return [names.index(each) if each in names else None for each in system.columns]
    # Symbolic entries equal no number.
    offsets = system.entries.get("observation_offset", np.zeros(len(system.columns)))
    units = np.eye(system.size).tolist()
    return [
        units.index(row) if row in units and offset == 0 else None
        for row, offset in zip(system.entries["observation"].tolist(), offsets.flat, strict=True)
    ]


def forecast(model: pm.Model, future: xr.Dataset, *, name: str = "y") -> Figure:
    """The last rows of the data, and the fan of their forecast.

    Parameters
    ----------
    model, future
        A model, and a result of `dynzoo.forecast` for it.
    name
        What to call a lone column of data.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.linear_gaussian(dz.systems.local_level, dz.datasets.nile())
    >>> future = dz.forecast(model, dz.fit(model, random_seed=1, progressbar=False), steps=10)
    >>> dz.plots.forecast(model, future, name="flow").axes[0].get_ylabel()
    'flow'
    """
    if not isinstance(future, xr.Dataset) or "escaped" not in future:
        raise TypeError("Expected a result of dynzoo.forecast, which holds `y` and `escaped`.")
    lines = [
        (term, i, label)
        for term in filtered_terms(model)
        for i, label in enumerate(column_labels(model, term, name))
    ]
    figure, column = canvas.stacked(len(lines))
    for axes, (term, i, label) in zip(column, lines, strict=False):
        own = _of_series(future, term)
        y = own["y"].isel(column=i, missing_dims="ignore").dropna("time", how="all")
        past = min(max(FEWEST_PAST_ROWS, PAST_PER_STEP * y.sizes["time"]), MAX_POINTS)
        y = y.thin(time=max(-(-y.sizes["time"] // MAX_POINTS), 1))
        data = term.data[0][-past:, i]
        x = canvas.time_axis(axes, times_of(model, term)[-past:].append(y.get_index("time")))
        canvas.draw_points(axes, x[: len(data)], data)
        if y.size:
            canvas.draw_bands(axes, x[len(data) :], y.values.reshape(-1, y.sizes["time"]))
        if escaped := own["escaped"].item():
            axes.set_title(f"{escaped:.1%} escaped, and are left out", size="medium")
        axes.set_ylabel(wrapped(label))
    return canvas.finished(figure, len(lines) - len(column))


def regimes(model: pm.Model, decoded: xr.Dataset, *, name: str = "y") -> Figure:
    """The data, and below them each regime's probability. A long series is thinned evenly.

    Parameters
    ----------
    model, decoded
        A model, and a result of `dynzoo.regimes` for it.
    name
        What to call a lone column of data. Of several, the first is drawn.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.hidden_markov(dz.MarkovChain(2), [0.1, -0.2, None, 0.3, 2.8, 3.1])
    >>> params = {"transition": [[0.9, 0.1], [0.2, 0.8]], "mean": [0, 3], "sigma": 0.5}
    >>> dz.plots.regimes(model, dz.regimes(model, params)).axes[1].get_ylabel()
    'probability'
    """
    if not isinstance(decoded, xr.Dataset) or "probability" not in decoded:
        raise TypeError("Expected a result of dynzoo.regimes, which holds `probability`.")
    terms = filtered_terms(model)
    figure, column = canvas.stacked(2 * len(terms))
    for term, above, below in zip(terms, column[::2], column[1::2], strict=False):
        step = -(-len(term.data[0]) // MAX_POINTS)
        times = times_of(model, term)[::step]
        chances = _of_series(decoded, term)["probability"].sel(time=times).transpose("regime", ...)
        below.sharex(above)
        for axes in (above, below):
            x = canvas.time_axis(axes, times)
        canvas.draw_points(above, x, term.data[0][::step, 0], "")
        above.set_ylabel(wrapped(column_labels(model, term, name)[0]))
        labels = [f"regime {each}" for each in chances["regime"].values]
        if "change" in decoded:
            labels = ["before the change", "after it"]
        colours = [colour for _, (colour, _) in zip(labels, cycle(STYLES))]
        below.stackplot(x, chances.values, labels=labels, colors=colours, step="mid", alpha=0.75)
        below.set(ylabel="probability", ylim=(0, 1))
    return canvas.finished(figure, len(terms) - len(column) // 2)


def _of_series(result: xr.Dataset, term: Term) -> xr.Dataset:
    return result.sel(series=term.label) if "series" in result.dims else result
