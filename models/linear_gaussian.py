"""A linear system with Gaussian noise, whose likelihood the Kalman filter gives exactly."""

from collections.abc import Mapping
from typing import Any

import pymc as pm

from dynzoo.filters.kalman import KALMAN
from dynzoo.plans.linear import plan_linear
from dynzoo.systems import Linear
from dynzoo.systems.linear import Initial


def linear_gaussian(
    system: Linear,
    y: Any,
    *,
    priors: Mapping[str, Any] | None = None,
    initial: Initial | None = None,
    covariates: Any = None,
) -> pm.Model:
    """The posterior of a linear Gaussian state space model.

    ::

        x[k+1] ~ Normal(transition @ x[k] + state_offset, state_cov)
        y[k]   ~ Normal(observation @ x[k] + observation_offset, observation_cov)

    Parameters
    ----------
    system
        A `Linear`.
    y
        A list, array, Series, DataFrame or DataArray with a row for each time. NaN is missing,
        also in part of a row.
    priors
        Replaces the default priors of the parameters. A number fixes the value.
    initial
        Replaces the system's first state: ``"stationary"``, ``"diffuse"`` or ``(mean, cov)``.
    covariates
        A table with a column for each covariate of the system.

    Returns
    -------
    pymc.Model
        The enclosing model if there is one, or else a new one.

    Examples
    --------
    >>> import dynzoo as dz
    >>> y = [float("nan"), float("nan"), 2.0]
    >>> model = dz.models.linear_gaussian(dz.systems.local_level, y, initial=(0, 1))
    >>> round(dz.log_likelihood(model, {"tau": 1, "sigma": 1}), 6)
    -2.112086
    """
    return plan_linear(system, y, priors, initial, covariates).build("LinearGaussian", KALMAN)
