"""Noise in the dynamics and in the data (Meyer and Christensen 2000)."""

from collections.abc import Mapping
from typing import Any

import pymc as pm

from dynzoo.latent import build_latent
from dynzoo.plans.nonlinear import plan_nonlinear
from dynzoo.plans.routes import with_both_noises
from dynzoo.systems import Flow, Map


def meyer_christensen(
    system: Map | Flow,
    y: Any,
    *,
    priors: Mapping[str, Any] | None = None,
    family: str = "normal",
    noise: str = "normal",
    method: str = "auto",
    covariates: Any = None,
) -> pm.Model:
    """The posterior of a system with both noises.

    ::

        x[k+1] ~ Normal(step(x[k]), tau)
        y[k]   ~ Normal(observe(x[k]), sigma)

    Parameters
    ----------
    system
        A `Map`, or a `Flow`, which takes its noise at the rows: ``tau`` times the root of the gap.
    y, family, covariates
        As for `berliner`.
    priors
        Replaces the default priors of the parameters, of ``sigma``, of ``tau`` and of the first
        states. A number fixes the value.
    noise
        The law of the dynamical noise: ``"normal"``; ``"lognormal"``, which multiplies the state;
        or ``"uniform"`` on a ball.
    method
        ``"grid"``, for a map with one state, ``"mixture"`` and ``"particle"`` integrate the states
        out. ``"laplace"``, ``"ekf"``, ``"ukf"`` and ``"enkf"`` do so approximately, and `fit`
        corrects them. ``"latent"`` samples every state, and mixes slowly when ``tau`` is small.
        ``"auto"`` takes the grid for normal noise, and else lets the UKF guide one that is right.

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
    plan = plan_nonlinear(system, y, priors, family, covariates, dynamical_noise=True, noise=noise)
    if method == "latent":
        return build_latent(plan)
    return plan.build("MeyerChristensen", with_both_noises(plan, method))
