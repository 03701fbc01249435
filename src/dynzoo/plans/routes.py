"""Which filter serves a map or a flow, in each noise setting."""

from dataclasses import replace
from typing import Any

import numpy as np

from dynzoo.arguments import check_choice
from dynzoo.filters.approximations import APPROXIMATIONS
from dynzoo.filters.backward import BACKWARD
from dynzoo.filters.contract import Method
from dynzoo.filters.grid import GRID
from dynzoo.filters.kalman import KALMAN
from dynzoo.filters.mixture import MIXTURE
from dynzoo.filters.ode import ODE
from dynzoo.filters.orbit import DIRECT
from dynzoo.filters.particle import PARTICLE
from dynzoo.filters.shadowing import OF_FLOWS, OF_MAPS
from dynzoo.filters.transitions import TRANSITIONS
from dynzoo.plans.chaos import may_be_chaotic
from dynzoo.plans.linear import plan_linear
from dynzoo.plans.nonlinear import NonlinearPlan, plan_exact, plan_nonlinear
from dynzoo.plans.plan import Plan
from dynzoo.systems import Flow, Linear, Map


def plan_and_route(
    setting: str | None, system: Any, y: Any, priors: Any, family: str, noise: str, covariates: Any
) -> tuple[Plan, Method]:
    """The plan of a noise setting, and a filter for it that runs forwards."""
    if isinstance(system, Linear):
        check_choice(setting or "linear_gaussian", "setting", ["linear_gaussian"])
        check_choice(family, "family", ["normal"])
        check_choice(noise, "noise", ["normal"])
        return plan_linear(system, y, priors, None, covariates), KALMAN
    setting = setting or "meyer_christensen"
    check_choice(setting, "setting", ["meyer_christensen", "dynamical_noise", "berliner"])
    if setting == "dynamical_noise":
        check_choice(family, "family", ["normal"])
        plan = plan_exact(system, y, priors, noise, covariates)
        return plan, without_observation_noise(plan, "auto")
    if setting == "berliner":
        check_choice(noise, "noise", ["normal"])
        return plan_nonlinear(system, y, priors, family, covariates, False), MIXTURE
    plan = plan_nonlinear(system, y, priors, family, covariates, True, noise)
    return plan, _forward(plan, "auto")


def without_dynamical_noise(plan: NonlinearPlan, method: str) -> Method:
    """The filter for a deterministic system."""
    check_choice(method, "method", ["auto", "backward", "shadowing", "direct"])
    system = plan.system
    unknown = any(plan.priors[name].stands_alone for name in system.states)
    interval = isinstance(system, Map) and len(system.states) == 1 and unknown
    if method == "backward" and not interval:
        raise ValueError(
            'method="backward" needs a map with one state whose prior is a distribution of its '
            'own. Use method="auto".'
        )
    if method in ("auto", "backward") and interval:
        return BACKWARD
    if method == "shadowing" or (method == "auto" and unknown and may_be_chaotic(plan)):
        return OF_FLOWS if isinstance(system, Flow) and not plan.family.bounded else OF_MAPS
    return ODE if isinstance(system, Flow) else DIRECT


def with_both_noises(plan: NonlinearPlan, method: str) -> Method:
    """The filter for a system with dynamical noise that is seen in noise."""
    check_choice(
        method, "method", ["auto", "grid", *APPROXIMATIONS, "mixture", "particle", "latent"]
    )
    system = plan.system
    on_line = isinstance(system, Map) and len(system.states) == 1 and system.noise != "uniform"
    if method == "grid" and not on_line:
        raise ValueError(
            'method="grid" needs a map with one state, and normal or lognormal noise. '
            'Use method="auto".'
        )
    if method == "laplace" and plan.family.bounded:
        raise ValueError('Uniform observations have no curvature for method="laplace" to use.')
    # The logarithm of a population that crashes spans more than the grid's budget resolves.
    by_default = method == "auto" and on_line and system.noise == "normal"
    return GRID if method == "grid" or by_default else _forward(plan, method)


def without_observation_noise(plan: NonlinearPlan, method: str) -> Method:
    """The filter for a system whose states are seen exactly."""
    check_choice(method, "method", ["auto", "ekf", "ukf", "mixture", "particle"])
    system, missing = plan.system, np.isnan(plan.series.values)
    used = missing[: np.flatnonzero(~missing.all(axis=1))[-1] + 1]
    if method != "auto" or used.any() or len(system.columns) < len(system.states):
        return _forward(plan, method)
    if system.noise == "uniform":
        return replace(TRANSITIONS, differentiable=False)
    return TRANSITIONS if isinstance(system, Map) else _forward(plan, method)


def _forward(plan: NonlinearPlan, method: str) -> Method:
    """A filter that is right, with a smooth guide; or a named one, with those that correct it."""
    gaussian = plan.system.noise != "uniform"
    if method == "mixture" and not gaussian:
        raise ValueError('method="mixture" needs normal or lognormal noise. Use method="particle".')
    # Gaussians follow the edges of a uniform family too slowly to be a judge.
    judges = (PARTICLE, MIXTURE) if gaussian and not plan.family.bounded else (PARTICLE,)
    if method == "auto":
        return replace(judges[-1], guide=APPROXIMATIONS["ukf"], judges=judges)
    if method in APPROXIMATIONS:
        return replace(APPROXIMATIONS[method], draw=judges[-1].draw, judges=judges)
    return MIXTURE if method == "mixture" else PARTICLE
