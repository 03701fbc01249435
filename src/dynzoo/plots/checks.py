"""Figures that set a model's predictions against the data."""

import numpy as np
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv, ndtri

from dynzoo.arguments import Seed
from dynzoo.jit import Array
from dynzoo.likelihood import filtered_terms
from dynzoo.plots import canvas
from dynzoo.plots.canvas import DATA, MAX_PANELS, MAX_POINTS, MODEL, wrapped
from dynzoo.plots.draws import column_labels, replicated

LAGS = 20
BAND = 1.96  # holds 95% of a standard normal
REPLICATES = 40
MAX_RESIDUAL_LINES = 3  # each takes three panels
EXTREMES = 100  # residuals that are drawn however long the series is
CURVE_POINTS = 300


def autocorrelations(values: Array, lags: int) -> tuple[Array, Array]:
    """The autocorrelation at lags 1 to `lags` across gaps, and each one's sd under independence."""
    seen = (~np.isnan(values)).astype(float)
    centred, count = np.nan_to_num(values - np.nanmean(values)), seen.sum()
    sums, pairs = (
        np.array([x[lag:] @ x[:-lag] for lag in range(1, lags + 1)]) for x in (centred, seen)
    )
    return sums / (centred @ centred or 1), np.sqrt(pairs / (count * (count + 2)))


def residuals(scores: xr.DataArray) -> Figure:
    """One-step residuals over time, their autocorrelation, and their normal quantiles.

    If the model is right, about 95% of each lie within the grey band.

    Parameters
    ----------
    scores
        A result of `dynzoo.residuals`. Its first three series or columns are drawn.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.linear_gaussian(dz.systems.local_level, dz.datasets.nile())
    >>> figure = dz.plots.residuals(dz.residuals(model, {"tau": 38, "sigma": 123}))
    >>> [axes.get_xlabel() for axes in figure.axes]
    ['time', 'lag', 'normal quantile']
    """
    if not isinstance(scores, xr.DataArray) or "time" not in scores.dims:
        raise TypeError("Expected a result of dynzoo.residuals, which runs over time.")
    lines = [(label, each) for label, each in canvas.each_line(scores) if each.count() > 1]
    if not (shown := lines[:MAX_RESIDUAL_LINES]):
        raise ValueError("There are fewer than two residuals to draw.")
    figure = canvas.blank(2 * len(shown))
    grid = figure.add_gridspec(2 * len(shown), 2)
    for i, (label, line) in enumerate(shown):
        course = figure.add_subplot(grid[2 * i, :])
        course.set_title(wrapped(label), loc="left")
        _draw_course(course, line)
        _draw_autocorrelation(figure.add_subplot(grid[2 * i + 1, 0]), line.values)
        _draw_quantiles(figure.add_subplot(grid[2 * i + 1, 1]), line.values)
    return canvas.finished(figure, len(lines) - len(shown))


def _draw_course(axes: Axes, line: xr.DataArray) -> None:
    x, z = canvas.time_axis(axes, line.get_index("time")), line.values
    seen = np.flatnonzero(~np.isnan(z))
    largest = seen[np.argsort(abs(z[seen]))[-EXTREMES:]]
    rows = np.union1d(seen[:: -(-len(seen) // MAX_POINTS)], largest)
    axes.axhspan(-BAND, BAND, color="0.88", label="95% expected")
    label = "residuals" if len(rows) == len(seen) else "some, with the largest"
    canvas.draw_points(axes, x[rows], z[rows], label, MODEL)
    axes.set_ylabel("residual")


def _draw_autocorrelation(axes: Axes, z: Array) -> None:
    lags = np.arange(1, 1 + min(LAGS, len(z) // 2))
    correlations, sd = autocorrelations(z, len(lags))
    axes.bar(lags, 2 * BAND * sd, 1, -BAND * sd, color="0.88")
    axes.bar(lags, correlations, 0.5, color=MODEL)
    axes.use_sticky_edges = False
    axes.locator_params("x", integer=True)
    axes.set(xlabel="lag", ylabel="autocorrelation")


def _draw_quantiles(axes: Axes, z: Array) -> None:
    z = np.sort(z[~np.isnan(z)])
    # Ranks that crowd towards both ends, so that the tails are drawn in full.
    lower = np.geomspace(1, len(z) / 2 + 1, CURVE_POINTS).astype(int)
    ranks = np.union1d(lower, len(z) + 1 - lower)
    expected = ndtri((ranks - 0.5) / len(z))
    low, high = (ndtri(betaincinv(ranks, len(z) + 1 - ranks, p)) for p in (0.025, 0.975))
    axes.fill_between(expected, low, high, color="0.88")
    canvas.draw_points(axes, expected, z[ranks - 1], "", MODEL)
    axes.set(xlabel="normal quantile", ylabel="residual")


def predictive(
    model: pm.Model, idata: xr.DataTree, *, name: str = "y", random_seed: Seed = None
) -> Figure:
    """ArviZ's plot of the data's distribution among those of series simulated from the fit.

    It compares no paths, since under chaos those part however good the model is. It takes the
    first 3,000 rows.

    Parameters
    ----------
    model, idata
        A model and its fit.
    name
        What to call a lone column of data.
    random_seed
        An integer or a NumPy Generator.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.linear_gaussian(dz.systems.local_level, dz.datasets.nile())
    >>> idata = dz.fit(model, random_seed=1, progressbar=False)
    >>> dz.plots.predictive(model, idata, name="flow").axes[0].get_xlabel()
    'flow'
    """
    # These two take a second to load.
    import matplotlib.pyplot as plt
    from arviz_plots import plot_ppc_dist

    lines, left_out = _replicates(model, idata, name, random_seed)
    count = min(len(new) for _, _, new, _ in lines)
    groups: dict[str, dict] = {"observed_data": {}, "posterior_predictive": {}}
    for i, (_, y, new, _) in enumerate(lines):
        seen = ~np.isnan(y)
        groups["observed_data"][str(i)] = f"row{i}", y[seen]
        dims = "chain", "draw", f"row{i}"
        groups["posterior_predictive"][str(i)] = dims, new[None, :count][..., seen]
    tree = {group: xr.Dataset(variables) for group, variables in groups.items()}
    tree["posterior_predictive"].coords.update({"chain": [0], "draw": range(count)})
    drawn = plot_ppc_dist(
        xr.DataTree.from_dict(tree),
        kind="ecdf",
        num_samples=count,
        backend="matplotlib",
        visuals={
            "title": False,
            "remove_axis": False,
            "predictive_dist": {"color": MODEL, "alpha": 0.25, "width": 1},
            "observed_dist": {"color": DATA, "width": 2},
        },
        col_wrap=1,
        figure_kwargs={
            "figsize": (canvas.WIDTH, 2 * canvas.MARGIN + canvas.PANEL_HEIGHT * len(lines)),
            "layout": "constrained",
        },
    )
    figure = drawn.viz["figure"].item()
    plt.close(figure)
    for axes, (label, _, _, escaped) in zip(figure.axes, lines, strict=True):
        axes.set(xlabel=wrapped(label), ylabel="share of rows below")
        axes.set_title(f"{escaped:.0%} escaped, and are left out" * bool(escaped), size="medium")
    figure.axes[0].plot([], [], color=DATA, linewidth=2, label="data")
    figure.axes[0].plot([], [], color=MODEL, alpha=0.5, label="simulated series")
    return canvas.finished(figure, left_out)


def lags(
    model: pm.Model, idata: xr.DataTree, *, name: str = "y", random_seed: Seed = None
) -> Figure:
    """Each value against the one before, in the data and in a series simulated from the fit.

    The two clouds have one shape if the model is right. The arguments are as for `predictive`.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.linear_gaussian(dz.systems.local_level, dz.datasets.nile())
    >>> idata = dz.fit(model, random_seed=1, progressbar=False)
    >>> [axes.get_title() for axes in dz.plots.lags(model, idata).axes]
    ['data', 'simulated']
    """
    lines, left_out = _replicates(model, idata, name, random_seed)
    if not any(np.isfinite(np.diff(y)).any() for _, y, _, _ in lines):
        raise ValueError("No two successive rows both have a value.")
    figure = canvas.blank(1.2 * len(lines))
    grid = figure.subplots(len(lines), 2, sharex="row", sharey="row", squeeze=False)
    for row, (label, y, new, _) in zip(grid, lines, strict=True):
        pair = ("data", y, DATA), ("simulated", new[-1], MODEL)
        for axes, (title, values, colour) in zip(row, pair, strict=True):
            canvas.draw_points(axes, values[:-1], values[1:], "", colour)
            axes.set_title(title, size="medium")
            axes.set_xlabel("the row before")
        row[0].set_ylabel(wrapped(label))
    return canvas.finished(figure, left_out)


def _replicates(
    model: pm.Model, idata: xr.DataTree, name: str, random_seed: Seed
) -> tuple[list[tuple[str, Array, Array, float]], int]:
    """The label, data, simulations and escaped share of the first columns, and how many remain."""
    terms, rng, lines = filtered_terms(model), np.random.default_rng(random_seed), []
    for term in terms[:MAX_PANELS]:
        y, new, escaped = replicated(model, idata, term, REPLICATES, rng)
        for i, label in enumerate(column_labels(model, term, name)):
            if not np.isnan(y[:, i]).all():
                lines.append((label, y[:, i], new[..., i], escaped))
    shown = lines[:MAX_PANELS]
    return shown, sum(term.data[0].shape[1] for term in terms) - len(shown)
