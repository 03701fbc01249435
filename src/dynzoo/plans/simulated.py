"""The arguments of a model that is fitted by simulation, and of a `Simulator`'s simulation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm

from dynzoo import graphs
from dynzoo.arguments import check_count
from dynzoo.filters.contract import Method
from dynzoo.filters.kalman import KALMAN
from dynzoo.filters.orbit import DIRECT
from dynzoo.filters.simulated import Interpreted, Simulated
from dynzoo.jit import Array
from dynzoo.plans.linear import plan_linear
from dynzoo.plans.nonlinear import plan_nonlinear
from dynzoo.plans.plan import NO_TABLE, Plan, Simulation, checked_values, choose_priors
from dynzoo.priors.forms import add_priors
from dynzoo.series import as_series
from dynzoo.summaries import summariser
from dynzoo.systems import Flow, Linear, Map, Simulator

FEWEST_SIMULATIONS = 10_000
TRIAL_RUNS = 3, 300  # of a Simulator's function: at first, and if all of those raise


@dataclass(frozen=True)
class SimulatorPlan(Plan):
    def theta(self, values: Mapping[str, Any], inputs: Any) -> Any:
        return self.system.theta(values)


def plan_simulated(
    system: Simulator | Map | Flow | Linear,
    y: Any,
    priors: Mapping[str, Any] | None,
    family: str,
    covariates: Any,
) -> Plan:
    """Check the arguments of a factory that needs no more of a system than to simulate it."""
    if not isinstance(system, Simulator | Map | Flow | Linear):
        advice = " Wrap a function in dynzoo.Simulator(function, params=...)." * callable(system)
        raise TypeError(
            f"system must be a Simulator, a Map, a Flow or a Linear, not {system!r}.{advice}"
        )
    if isinstance(system, Map | Flow):
        noisy = isinstance(system, Map)
        if noisy and isinstance(priors, Mapping) and _is_zero(priors.get("tau")):
            noisy, priors = False, {k: v for k, v in priors.items() if k != "tau"}
        return plan_nonlinear(system, y, priors, family, covariates, dynamical_noise=noisy)
    if family != "normal" or covariates is not None:
        raise ValueError(
            f"A {type(system).__name__} draws its own observations, and takes neither family nor "
            "covariates. Leave them out, or write the system as a Map."
        )
    if isinstance(system, Linear):
        return plan_linear(system, y, priors, None)
    series = as_series(y, system.columns)
    chosen = choose_priors(system.params, priors, series, {}, system.shapes, {})
    plan = SimulatorPlan(system, series, chosen, system.shapes)
    _try_function(plan)
    return plan


def _is_zero(prior: Any) -> bool:
    return isinstance(prior, Real) and prior == 0


def _try_function(plan: SimulatorPlan) -> None:
    """A mistake in the function is to show now, and not pass for an escape in every run."""
    with pm.Model(model=None) as trial:
        theta = plan.system.theta(add_priors(trial, plan.priors, plan.shapes, {}))
    for count in TRIAL_RUNS:
        try:
            thetas = graphs.draw([theta], count, 0)[0]
        except NotImplementedError:  # an improper prior cannot be drawn from
            return
        out, failure = plan.system.run(thetas, len(plan.series.values), np.random.default_rng(0))
        if failure is None or not np.isnan(out).all():
            return
    raise ValueError(
        f"The simulator's function failed for all of {count} draws from the priors, last with "
        f"{failure!r}. Correct it, or keep the priors to values that it can take."
    ) from failure


def build_simulated(
    plan: Plan, name: str, summaries: Callable[[Array], Any] | None, simulations: int
) -> pm.Model:
    """Add the priors, then a `y` that can be simulated but has no density."""
    budget = check_count(simulations, "simulations", FEWEST_SIMULATIONS)
    summariser(plan.series.values, plan.series.inputs, summaries)  # refuses unusable summaries
    method = _method(plan.system, name)
    kind = Interpreted if isinstance(plan.system, Simulator) else Simulated
    filter = kind(method, plan.system, plan.family, summaries=summaries, budget=budget)
    filter.kernel("simulate")  # a function that cannot be traced fails here, not half-way
    return plan.build_with("LikelihoodFree", filter)


def _method(system: Any, name: str) -> Method:
    """The method whose kernel simulates this system. A map's single first state is drawn there."""
    if not isinstance(system, Map | Flow):
        return replace(KALMAN, name=name, differentiable=False)
    method = replace(DIRECT, name=name, differentiable=False, deterministic=False, rugged=False)
    is_soon_forgotten = isinstance(system, Map) and len(system.states) == 1
    return replace(method, first_state="quantiles") if is_soon_forgotten else method


def simulate_function(system: Simulator, params: Mapping[str, Any]) -> Simulation:
    """Check the values that a `Simulator` is to be run with."""
    theta = system.theta(checked_values(params, system.params))
    return Interpreted(_method(system, "simulator"), system), theta, NO_TABLE
