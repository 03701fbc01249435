"""The posterior of a fit's parameters."""

import xarray as xr
from matplotlib.figure import Figure

from dynzoo.plots.canvas import MARGIN, WIDTH, finished, wrapped
from dynzoo.results import entries, parameters_of

MAX_PARAMETERS = 12
TRACE_DRAWS = 1000
ROW_HEIGHT = 1.6  # inches


def posterior(idata: xr.DataTree) -> Figure:
    """ArviZ's density and trace of each chain, for the first twelve parameters.

    Parameters
    ----------
    idata
        A result of `dynzoo.fit`.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.linear_gaussian(dz.systems.local_level, dz.datasets.nile())
    >>> idata = dz.fit(model, random_seed=1, progressbar=False)
    >>> dz.plots.posterior(idata).axes[0].get_xlabel()
    'tau'
    """
    # These two take a second to load.
    import matplotlib.pyplot as plt
    from arviz_plots import plot_trace_dist

    numbers = entries(parameters_of(idata))
    moving = [(k, v) for k, v in numbers if (v.max(axis=1) > v.min(axis=1)).all()]
    if not (shown := moving[:MAX_PARAMETERS]):
        raise ValueError("Some chain never moved, so there is no density to draw.")
    # Numbers stand in for the labels, which may hold what a DataTree's names may not.
    draws = xr.Dataset({str(i): (("chain", "draw"), v) for i, (_, v) in enumerate(shown)})
    draws = draws.assign_coords({dim: range(size) for dim, size in draws.sizes.items()})
    drawn = plot_trace_dist(
        xr.DataTree.from_dict({"posterior": draws.thin(draw=-(-draws.draw.size // TRACE_DRAWS))}),
        compact=False,
        backend="matplotlib",
        visuals={"label": False, "trace": {"width": 0.4, "alpha": 0.7}},
        figure_kwargs={
            "figsize": (WIDTH, MARGIN + ROW_HEIGHT * len(shown)),
            "layout": "constrained",
        },
    )
    figure = drawn.viz["figure"].item()
    plt.close(figure)  # like the other figures, it is the caller's and not pyplot's
    for (label, _), density, trace in zip(shown, figure.axes[::2], figure.axes[1::2], strict=True):
        density.set(xlabel=wrapped(label), ylabel="density", yticks=[])
        density.xaxis.get_major_locator().set_params(nbins=3)
        trace.set(xlabel="draw")
    return finished(figure, len(moving) - len(shown))
