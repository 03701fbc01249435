"""What every factory does: check all of its input first, and only then add to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor

from dynzoo import graphs
from dynzoo.arguments import check_choice, check_known
from dynzoo.distribution import add_coordinates, add_filtered
from dynzoo.filters.contract import Filter, Method
from dynzoo.filters.families import FAMILIES, NORMAL, Family
from dynzoo.filters.linear_system import start_table
from dynzoo.jit import Array
from dynzoo.priors import noise_sd
from dynzoo.priors.defaults import FAMILY_PRIORS
from dynzoo.priors.forms import (
    Prior,
    add_priors,
    as_prior,
    check_enclosed,
    check_noise,
    check_shape,
    draws_of,
)
from dynzoo.priors.tabulation import tabulate
from dynzoo.series import Series, as_series, check_rows, check_support
from dynzoo.systems import Flow, Linear, Map
from dynzoo.systems.linear import Initial, first_state
from dynzoo.systems.matrices import check_matrices, first_level
from dynzoo.systems.names import check_mapping, check_names
from dynzoo.systems.nonlinear import NOISES

MAX_MAP_ROWS = 1_000_000
MAX_TAPE = 500_000_000  # numbers that the Kalman filter may have to keep: 4 GB
VALIDITY_DRAWS = 200

ZERO_ADVICE = {
    "sigma": "Give it the size of the data's last digit.",
    "tau": "Without dynamical noise the model is dynzoo.models.berliner.",
}


@dataclass(frozen=True)
class Plan:
    """The checked ingredients of a model."""

    system: Any
    series: Series
    priors: dict[str, Prior]
    shapes: dict[str, tuple[int, ...]]
    coords: dict[str, tuple[str, list[str]]] = field(default_factory=dict)  # of vector parameters
    initial: Initial | None = None
    family: Family = NORMAL
    level: Array | None = None  # where predictive draws of a diffuse start begin

    @property
    def can_integrate_first_state(self) -> bool:
        first, *others = self.system.state_names
        return isinstance(self.system, Map) and not others and self.priors[first].stands_alone

    def start(self, leave_out: Sequence[str] = ()) -> tuple[pm.Model, dict[str, Any]]:
        """The enclosing model or a new one, with the priors added, and a graph for each of them."""
        model = pm.Model.get_context(error_if_none=False) or pm.Model()
        priors = {name: prior for name, prior in self.priors.items() if name not in leave_out}
        new = [name for name, prior in priors.items() if prior.form == "distribution"]
        if taken := [name for name in [*new, "y"] if model.name_for(name) in model.named_vars]:
            raise ValueError(
                f"The enclosing model already has {taken}. To use a variable of yours, pass it in "
                'priors. To add a second series, call the factory inside `with pm.Model("name"):`.'
            )
        add_coordinates(model, self.series)
        model.add_coords({model.name_for(dim): values for dim, values in self.coords.values()})
        dims = {name: (model.name_for(dim),) for name, (dim, _) in self.coords.items()}
        return model, add_priors(model, priors, self.shapes, dims)

    def build(self, title: str, method: Method, integrate_first_state: bool = False) -> pm.Model:
        """Add the priors, then `y` with `method` as its likelihood."""
        hidden = self.system.state_names if integrate_first_state else ()
        table = np.empty((0, 2)) if self.initial is None else start_table(self.initial)
        if hidden:
            table = tabulate(self.priors[hidden[0]].value, hidden[0])
        filter = Filter(method, self.system, self.family)
        filter.kernel("likelihood")  # a function that cannot be traced fails here, not half-way
        model, values = self.start(leave_out=hidden)
        notes = [p.describe(k) for k, p in self.priors.items() if k in hidden or p.form == "fixed"]
        vectors = {
            k: p.scale for k, p in self.priors.items() if p.scale is not None and p.scale.ndim
        }
        notes += [Prior("fixed", v.get_value()).describe(f"{k}_scale") for k, v in vectors.items()]
        if self.family != NORMAL:
            notes.insert(0, self.family.name)
        if self.initial is None:
            theta = self.system.theta(values, self.family.parameters)
        else:
            level = (
                None if self.level is None else pytensor.shared(self.level, shape=self.level.shape)
            )
            theta = self.system.theta(values, self.initial, level)
            notes.append(f"initial = {' '.join(str(self.initial).split())}")
        add_filtered(
            model, filter, theta, self.series, table, f"{title}[{', '.join([method.name, *notes])}]"
        )
        return model


def plan_nonlinear(
    system: Map | Flow,
    y: Any,
    priors: Mapping[str, Any] | None,
    family: str,
    covariates: Any,
    dynamical_noise: bool,
) -> Plan:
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
    chosen = _choose(defaults, priors, series, scales, shapes, ZERO_ADVICE)
    return Plan(system, series, chosen, shapes, coords, family=law)


def _check_trials(priors: Mapping[str, Any] | None, series: Series) -> None:
    trials = np.asarray(priors.get("trials") if isinstance(priors, Mapping) else None)
    if trials.dtype.kind not in "iuf" or np.any(trials % 1) or np.any(series.values > trials):
        raise ValueError(
            'The binomial family needs priors={"trials": n}, with a whole number n that is at '
            f"least the largest count, {np.nanmax(series.values):g}."
        )


def plan_linear(
    system: Linear, y: Any, priors: Mapping[str, Any] | None, initial: Initial | None
) -> Plan:
    """Check the arguments of a factory for linear systems."""
    if not isinstance(system, Linear):
        advice = " A Map goes to dynzoo.models.berliner or meyer_christensen." * isinstance(
            system, Map
        )
        raise TypeError(f"system must be a Linear, not {system!r}.{advice}")
    initial = system.initial if initial is None else initial
    first_state(initial, system.size)
    series = as_series(y, system.columns)
    check_rows(len(series.values), MAX_TAPE // (system.size + len(system.columns)) ** 2)
    if isinstance(priors, Mapping) and (states := set(priors) & set(system.state_names)):
        raise ValueError(
            f"The first state {sorted(states)} is set by initial=(mean, cov), not by priors."
        )
    shapes = {name: symbol.type.shape for name, symbol in system.symbols.items()}
    chosen = _choose(system.params, priors, series, system.scales(series.scale), shapes, {})
    enclosing = pm.Model.get_context(error_if_none=False)
    check_enclosed(
        system.theta(system.symbols, initial), "The system or its initial state", enclosing
    )
    with pm.Model(model=None) as trial:
        theta = system.theta(add_priors(trial, chosen, shapes, {}), initial)
    plan = Plan(system, series, chosen, shapes, initial=initial)
    try:
        thetas = graphs.draw([theta], 1, 0)[0]
    except NotImplementedError:  # an improper prior cannot be drawn from
        return plan
    try:
        check_matrices(system, thetas, initial)
    except ValueError:
        check_matrices(system, graphs.draw([theta], VALIDITY_DRAWS, 0)[0], initial)
    if isinstance(initial, str) and initial == "diffuse":
        return replace(plan, level=first_level(system, thetas[0], series.values))
    return plan


def _choose(
    defaults: Mapping[str, Any],
    priors: Mapping[str, Any] | None,
    series: Series,
    scales: Mapping[str, Any],
    shapes: Mapping[str, tuple[int, ...]],
    zero_advice: Mapping[str, str],
) -> dict[str, Prior]:
    priors = {} if priors is None else priors
    check_mapping(priors, "priors")
    check_known(priors, "priors", defaults)
    model = pm.Model.get_context(error_if_none=False)
    chosen = {}
    for name, given in {**defaults, **priors}.items():
        chosen[name] = as_prior(given, name, scales.get(name, series.scale.mean()), model)
        check_shape(chosen[name], name, shapes.get(name, ()))
        if name in NOISES:
            check_noise(chosen[name], name, zero_advice.get(name))
    return chosen


def _state_scale(system: Map | Flow, name: str, series: Series) -> float:
    """The spread of the column that shows this state, or else of the state's default prior."""
    if name in system.columns:
        return series.scale[system.columns.index(name)]
    prior = as_prior(system.states[name], name, series.scale.mean(), None)
    spread = draws_of(prior.value, 1000, 0).std() if prior.stands_alone else np.nan
    return spread if spread > 0 else series.scale.mean()
