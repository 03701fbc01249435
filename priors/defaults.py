"""Priors that follow the data's scale, so that changing its units changes nothing else."""

from typing import Any

import pymc as pm


def noise_sd(scale: Any) -> Any:
    """The default prior of a noise's standard deviation: half-normal, as wide as the data.

    A noise cannot be much wider than the series that it is part of, and may be as small as 0.
    Any function like this one can stand as a prior: it is called with the data's scale.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.linear_gaussian(dz.systems.local_level, [10.0, 14.0])
    >>> "sigma ~ HalfNormal(0, 2)" in model.str_repr()
    True
    """
    return pm.HalfNormal.dist(scale)
