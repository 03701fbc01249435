"""Noise in the dynamics and in the data (Meyer and Christensen 2000)."""

from collections.abc import Mapping
from typing import Any

import pymc as pm

from dynzoo.arguments import check_choice
from dynzoo.filters.grid import GRID
from dynzoo.latent import build_latent
from dynzoo.plans.nonlinear import plan_nonlinear
from dynzoo.systems import Flow, Map


def meyer_christensen(
    system: Map,
    y: Any,
    *,
    priors: Mapping[str, Any] | None = None,
    family: str = "normal",
    method: str = "auto",
    covariates: Any = None,
) -> pm.Model:
    """The posterior of a map with both noises.

    ::

        x[k+1] ~ Normal(step(x[k]), tau)
        y[k]   ~ Normal(observe(x[k]), sigma)

    Parameters
    ----------
    system
        A `Map`.
    y, covariates
        As for `berliner`.
    family
        The law of the observations: ``"normal"``.
    priors
        Replaces the default priors of the parameters, of ``sigma``, of ``tau`` and of the first
        states. A number fixes the value.
    method
        ``"grid"`` integrates the states out, for a map with one state. ``"latent"`` samples every
        state, and mixes slowly when ``tau`` is small. ``"auto"`` takes the first wherever it
        applies.

    Returns
    -------
    pymc.Model
        The enclosing model if there is one, or else a new one.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.meyer_christensen(dz.systems.quadratic, [0.3, 0.8, -0.3])
    >>> round(dz.log_likelihood(model, {"a": 1.85, "tau": 0.05, "sigma": 0.1}), 2)
    0.61
    """
    check_choice(method, "method", ["auto", "grid", "latent"])
    check_choice(family, "family", ["normal"])
    if isinstance(system, Flow):
        raise TypeError("meyer_christensen takes a Map. A Flow goes to dynzoo.models.berliner.")
    plan = plan_nonlinear(system, y, priors, family, covariates, dynamical_noise=True)
    if method == "grid" and len(system.states) > 1:
        raise ValueError('method="grid" needs a map with one state. Use method="latent".')
    if method == "latent" or len(system.states) > 1:
        return build_latent(plan)
    return plan.build("MeyerChristensen", GRID)
