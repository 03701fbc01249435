"""Deterministic dynamics seen in noise (Berliner 1991)."""

from collections.abc import Mapping
from typing import Any

import pymc as pm

from dynzoo.plans.nonlinear import plan_nonlinear
from dynzoo.plans.routes import without_dynamical_noise
from dynzoo.systems import Flow, Map


def berliner(
    system: Map | Flow,
    y: Any,
    *,
    priors: Mapping[str, Any] | None = None,
    family: str = "normal",
    method: str = "auto",
    covariates: Any = None,
) -> pm.Model:
    """The posterior of a system with observation noise only.

    ::

        x[k+1] = step(x[k]), or dx/dt = rhs(x)
        y[k]   ~ Normal(observe(x[k]), sigma)

    Parameters
    ----------
    system
        A `Map` or a `Flow`.
    y
        A list, array, Series, DataFrame or DataArray with a row for each time. NaN is missing.
    priors
        Replaces the default priors of the parameters, of ``sigma`` and of the first states. A
        number fixes the value.
    family
        The law of the observations: ``"normal"``, ``"lognormal"``, ``"student_t"``, ``"uniform"``,
        ``"poisson"``, ``"negative_binomial"`` or ``"binomial"``.
    method
        ``"backward"``, for a map with one state, and ``"shadowing"`` integrate the first state out,
        and are right under chaos too. ``"direct"`` samples it, which fails beyond some 15 chaotic
        rows. ``"auto"`` takes the first where it applies, and else the second if the priors allow
        chaos over the data's span.
    covariates
        A table with a column for each covariate of the system.

    Returns
    -------
    pymc.Model
        The enclosing model if there is one, or else a new one.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.berliner(dz.systems.quadratic, [0.3, 0.8, -0.3], priors={"sigma": 0.1})
    >>> round(dz.log_likelihood(model, {"a": 1.85}), 2)
    0.7
    """
    plan = plan_nonlinear(system, y, priors, family, covariates, dynamical_noise=False)
    return plan.build("Berliner", without_dynamical_noise(plan, method))
