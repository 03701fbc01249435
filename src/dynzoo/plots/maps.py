"""The data over the map that was fitted to them."""

import numpy as np
import pymc as pm
import xarray as xr
from matplotlib.figure import Figure

from dynzoo import graphs
from dynzoo.jit import Array
from dynzoo.likelihood import filtered_terms, thetas_at
from dynzoo.plots import canvas
from dynzoo.plots.draws import column_labels, thinned
from dynzoo.results import flat_values
from dynzoo.systems import Map

DRAWS, GRID = 200, 200


def fitted_map(model: pm.Model, idata: xr.DataTree, *, name: str = "y") -> Figure:
    """Each value against the one before, over the posterior of the map.

    Parameters
    ----------
    model, idata
        A model and its fit. Its system is a `Map` of one state that is observed directly.
    name
        What to call the data.

    Examples
    --------
    >>> import dynzoo as dz
    >>> y = dz.simulate(dz.systems.quadratic, {"a": 1.7, "tau": 0.01}, n=100, random_seed=1)["y"]
    >>> model = dz.models.dynamical_noise(dz.systems.quadratic, y)
    >>> idata = dz.fit(model, random_seed=1, progressbar=False)
    >>> dz.plots.fitted_map(model, idata).axes[0].get_xlabel()
    'the row before'
    """
    terms = filtered_terms(model)
    values, count = flat_values(model, thinned(model, idata, DRAWS))
    figure, column = canvas.stacked(len(terms))
    figure.set_figheight(1.4 * figure.get_figheight())
    for axes, term in zip(column, terms, strict=False):
        system, y = term.filter.system, term.data[0][:, 0]
        if not (isinstance(system, Map) and len(system.states) == 1):
            raise ValueError("Only a Map of one state can be drawn as a curve.")
        if system.columns != system.state_names or term.filter.family.name == "binomial":
            raise ValueError("The data are not the map's state, so they do not lie on its curve.")
        if system.blanks["VARIES"]:
            raise ValueError("The map changes with time or with covariates, so it is no one curve.")
        step = -(-len(y) // canvas.MAX_POINTS)
        canvas.draw_points(axes, y[:-1:step], y[1::step])
        x = np.linspace(np.nanmin(y), np.nanmax(y), GRID)
        thetas = thetas_at(model, term, values, count)
        if term.filter.method.marginals is None:
            canvas.draw_bands(axes, x, _curves(system, thetas, x))
        else:  # a change point's theta is that before, that after, and two rows
            before, after = np.hsplit(thetas[:, :-2], 2)
            canvas.draw_bands(axes, x, _curves(system, before, x), of=" before")
            canvas.draw_bands(axes, x, _curves(system, after, x), canvas.OTHER, " after")
        (label,) = column_labels(model, term, name)
        axes.set(xlabel="the row before", ylabel=canvas.wrapped(label))
    return canvas.finished(figure, len(terms) - len(column))


def _curves(system: Map, thetas: Array, x: Array) -> Array:
    """The map at `x` for each theta, which begins with the system's parameters."""
    symbols = [system.symbols[name] for name in (*system.states, *system.params)]
    params = np.repeat(thetas[:, : len(system.params)], len(x), axis=0).T
    step = graphs.batched(symbols, system.dynamics)
    (images,) = step(len(thetas) * len(x), np.tile(x, len(thetas)), *params)
    return np.where(np.isfinite(images), images, np.nan).reshape(len(thetas), len(x))
