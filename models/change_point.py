"""Parameters that change at an unknown time."""

from collections.abc import Mapping, Sequence
from typing import Any

import pymc as pm

from dynzoo.plans.change import plan_change, split_priors
from dynzoo.plans.routes import plan_and_route
from dynzoo.systems import Flow, Linear, Map


def change_point(
    system: Map | Flow | Linear,
    y: Any,
    *,
    changes: Sequence[str] | None = None,
    setting: str | None = None,
    priors: Mapping[str, Any] | None = None,
    between: tuple[Any, Any] | None = None,
    family: str = "normal",
    noise: str = "normal",
    covariates: Any = None,
) -> pm.Model:
    """The posterior of a system whose parameters change once. The time of that is summed out.

    ::

        change ~ DiscreteUniform(rows)
        row k is reached and seen with a if k < change, and with a_after from there on

    `dynzoo.regimes` gives the posterior of the time.

    Parameters
    ----------
    system
        A `Map`, a `Flow` or a `Linear`.
    y, family, noise, covariates
        As for the factory of the `setting`.
    changes
        The parameters that change, which may include the noises. By default the system's own.
    setting
        For a map or a flow: ``"meyer_christensen"``, the default; ``"dynamical_noise"``, which is
        by far the fastest; or ``"berliner"``.
    priors
        Also takes names such as ``a_after``. A distribution for ``a`` is that of both values.
    between
        The earliest and the latest time at which the new regime may begin.

    Returns
    -------
    pymc.Model
        The enclosing model if there is one, or else a new one.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.change_point(dz.systems.ar1, [0.1, 0.2, 0.1, 3.0, -4.0], changes=["tau"])
    >>> [each.name for each in model.free_RVs]
    ['phi', 'tau', 'sigma', 'tau_after']
    """
    (before, method), (after, _) = (
        plan_and_route(setting, system, y, each, family, noise, covariates)
        for each in split_priors(priors, system)
    )
    return plan_change(before, after, changes, priors or (), between).build("ChangePoint", method)
