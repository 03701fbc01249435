"""Deterministic dynamics seen in noise (Berliner 1991)."""

from collections.abc import Mapping
from typing import Any

import pymc as pm

from dynzoo.arguments import check_choice
from dynzoo.filters.backward import BACKWARD
from dynzoo.filters.ode import ODE
from dynzoo.filters.orbit import DIRECT
from dynzoo.plans.nonlinear import plan_nonlinear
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
        The law of the observations: ``"normal"``, ``"lognormal"``, ``"student_t"``, ``"poisson"``,
        ``"negative_binomial"`` or ``"binomial"``.
    method
        ``"backward"`` integrates a map's single first state out, and is right under chaos too.
        ``"direct"`` samples the first state, which fails beyond some 15 chaotic rows. ``"auto"``
        takes the first wherever it applies.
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
    check_choice(method, "method", ["auto", "backward", "direct"])
    plan = plan_nonlinear(system, y, priors, family, covariates, dynamical_noise=False)
    if method == "backward" and not plan.can_integrate_first_state:
        raise ValueError(
            'method="backward" needs a map with one state whose prior is a distribution of its '
            'own. Use method="direct".'
        )
    if method == "direct" or not plan.can_integrate_first_state:
        return plan.build("Berliner", ODE if isinstance(system, Flow) else DIRECT)
    return plan.build("Berliner", BACKWARD)
