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


def size_of_data(scale: Any) -> Any:
    """The default prior of a positive quantity in the data's units, such as a population.

    It is lognormal, and reaches two orders of magnitude to either side of three times the scale.
    """
    return pm.LogNormal.dist(pm.math.log(3 * scale), 2.3)


# Of the observation families: the tails' weight, and the counts' overdispersion. Both reach from
# far from the normal or Poisson law to nearly equal to it.
FAMILY_PRIORS = {"nu": pm.Gamma.dist(2, 0.1), "dispersion": pm.LogNormal.dist(2.3, 1.5)}
