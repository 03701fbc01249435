"""Noisy dynamics, seen exactly."""

from collections.abc import Mapping
from typing import Any

import pymc as pm

from dynzoo.plans.nonlinear import plan_exact
from dynzoo.plans.routes import without_observation_noise
from dynzoo.systems import Flow, Map


def dynamical_noise(
    system: Map | Flow,
    y: Any,
    *,
    priors: Mapping[str, Any] | None = None,
    noise: str = "normal",
    method: str = "auto",
    covariates: Any = None,
) -> pm.Model:
    """The posterior of a system with dynamical noise only.

    ::

        x[k+1] ~ Normal(step(x[k]), tau)
        y[k]   = x[k], or some of its states

    Parameters
    ----------
    system
        A `Map` or a `Flow`, each of whose observed quantities is one of its states.
    y, covariates
        As for `berliner`.
    priors
        Replaces the default priors of the parameters, of ``tau`` and of the first states. A number
        fixes the value.
    noise
        As for `meyer_christensen`: ``"normal"``, ``"lognormal"``, or ``"uniform"`` on a ball.
    method
        With gaps or unseen states, a filter as for `meyer_christensen`: ``"ekf"``, ``"ukf"``,
        ``"mixture"`` or ``"particle"``. Complete data need none.

    Returns
    -------
    pymc.Model
        The enclosing model if there is one, or else a new one.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.dynamical_noise(dz.systems.quadratic, [0.3, 0.8, -0.2])
    >>> round(dz.log_likelihood(model, {"a": 1.85, "tau": 0.05}), 3)
    3.185
    """
    plan = plan_exact(system, y, priors, noise, covariates)
    return plan.build("DynamicalNoise", without_observation_noise(plan, method))
