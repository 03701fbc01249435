"""The arguments of a map's or a flow's model or simulation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dynzoo.arguments import check_choice
from dynzoo.filters.contract import Filter, Method
from dynzoo.filters.families import FAMILIES, NORMAL, Family
from dynzoo.filters.ode import ODE
from dynzoo.filters.orbit import DIRECT
from dynzoo.jit import Array
from dynzoo.plans.plan import NO_TABLE, Plan, Simulation, checked_values, choose_priors
from dynzoo.priors import noise_sd
from dynzoo.priors.defaults import FAMILY_PRIORS
from dynzoo.priors.forms import as_prior, draws_of, first_value
from dynzoo.priors.tabulation import tabulate
from dynzoo.series import Series, as_series, check_rows, check_support
from dynzoo.systems import Flow, Linear, Map
from dynzoo.systems.names import check_names
from dynzoo.systems.nonlinear import NOISES

MAX_MAP_ROWS = 1_000_000

ZERO_ADVICE = {
    "sigma": "Give it the size of the data's last digit.",
    "tau": "Without dynamical noise the model is dynzoo.models.berliner.",
}


@dataclass(frozen=True)
class NonlinearPlan(Plan):
    @property
    def can_integrate_first_state(self) -> bool:
        first, *others = self.system.state_names
        return isinstance(self.system, Map) and not others and self.priors[first].stands_alone

    def theta(self, values: Mapping[str, Any], inputs: Any) -> Any:
        return self.system.theta(values, self.family.parameters)

    def first_state(self, method: Method) -> tuple[Sequence[str], Array]:
        if method.first_state == "density" and self.can_integrate_first_state:
            (name,) = self.system.state_names
            return (name,), tabulate(self.priors[name].value, name)
        return (), NO_TABLE


def plan_nonlinear(
    system: Map | Flow,
    y: Any,
    priors: Mapping[str, Any] | None,
    family: str,
    covariates: Any,
    dynamical_noise: bool,
) -> NonlinearPlan:
    """Check the arguments of a factory for maps and flows."""
    if not isinstance(system, Map | Flow):
        advice = " A Linear goes to dynzoo.models.linear_gaussian." * isinstance(system, Linear)
        raise TypeError(f"system must be a Map or a Flow, not {system!r}.{advice}")
    check_choice(family, "family", FAMILIES)
    law = FAMILIES[family]
    check_names(
        [*system.states, *system.params], dict.fromkeys(law.parameters, f"the {family} family")
    )
    series = as_series(y, system.columns, system.covariates, covariates, isinstance(system, Flow))
    check_rows(len(series.values), MAX_MAP_ROWS)
    check_support(series, law.data, family)
    noises = [name for name in law.parameters if name] + ["tau"] * dynamical_noise
    sizes = {law.parameters[0]: ("column", series.columns), "tau": ("state", list(system.states))}
    coords = {name: size for name, size in sizes.items() if name in noises and len(size[1]) > 1}
    shapes: dict[str, tuple[int, ...]] = {name: (len(size[1]),) for name, size in coords.items()}
    # A lognormal sigma has no units, and 1 is already a wide one.
    scales = {"sigma": np.ones(()) if law.data == "positive" else series.scale.squeeze()}
    if dynamical_noise:
        scales["tau"] = np.squeeze([_state_scale(system, name, series) for name in system.states])
    if "trials" in noises:
        _check_trials(priors, series)
    defaults = {
        **system.params,
        **{k: FAMILY_PRIORS.get(k, noise_sd) for k in noises},
        **system.states,
    }
    chosen = choose_priors(defaults, priors, series, scales, shapes, ZERO_ADVICE)
    notes = (family,) * (law != NORMAL)
    return NonlinearPlan(system, series, chosen, shapes, coords=coords, family=law, notes=notes)


def _check_trials(priors: Mapping[str, Any] | None, series: Series) -> None:
    trials = np.asarray(priors.get("trials") if isinstance(priors, Mapping) else None)
    if trials.dtype.kind not in "iuf" or np.any(trials % 1) or np.any(series.values > trials):
        raise ValueError(
            'The binomial family needs priors={"trials": n}, with a whole number n that is at '
            f"least the largest count, {np.nanmax(series.values):g}."
        )


def _state_scale(system: Map | Flow, name: str, series: Series) -> float:
    """The spread of the column that shows this state, or else of the state's default prior."""
    if name in system.columns:
        return series.scale[system.columns.index(name)]
    prior = as_prior(system.states[name], name, series.scale.mean(), None)
    spread = draws_of(prior.value, 1000, 0).std() if prior.stands_alone else np.nan
    return spread if spread > 0 else series.scale.mean()


def simulate_nonlinear(
    system: Map | Flow, params: Mapping[str, Any], family: Family, rng: np.random.Generator
) -> Simulation:
    """Check the values that a map or a flow is to be simulated with, and draw its first state."""
    noise = [name for name in family.parameters if name]
    positive = [name for name in noise if name not in NOISES]
    optional = [*noise, *["tau"] * isinstance(system, Map), *system.states]
    values = checked_values(params, [*system.params, *positive], optional)
    if small := [name for name in positive if np.any(values[name] <= 0)]:
        raise ValueError(f"{small[0]} must be above 0, not {params[small[0]]}.")
    firsts = {k: first_value(v, k, rng) for k, v in system.states.items() if k not in values}
    filter = Filter(ODE if isinstance(system, Flow) else DIRECT, system, family)
    return filter, system.theta(values | firsts, family.parameters), NO_TABLE
