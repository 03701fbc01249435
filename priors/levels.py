"""Priors that follow the data's location as well as their scale."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt


def level_of_data(scale: Any, location: Any = 0.0) -> Any:
    """The default prior of a mean: normal around the data's own, and twice as wide as they are.

    In `linear_gaussian` and `hidden_markov`, any prior that is a function with an argument named
    ``location`` is given the data's mean there.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.linear_gaussian(dz.systems.autoregression(1), [10.0, 14.0])
    >>> float(model["mean_location"].get_value()), float(model["mean_scale"].get_value())
    (12.0, 2.0)
    """
    return pm.Normal.dist(location, 2 * scale)


def positive_level(scale: Any, location: Any = 0.0) -> Any:
    """The default prior of a mean above 0: lognormal, within a factor of 20 of the data's size."""
    return pm.LogNormal.dist(pt.log(pt.maximum(location, scale)), 1.5)
