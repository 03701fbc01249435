"""The arguments of a Markov chain's model or simulation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph import Variable

from dynzoo.arguments import check_choice
from dynzoo.filters.chain import start_table
from dynzoo.filters.contract import Filter, Method
from dynzoo.filters.families import FAMILIES, NORMAL, Family
from dynzoo.filters.forward import FORWARD
from dynzoo.jit import Array
from dynzoo.plans.located import LocatedPlan, data_location, is_function, locate
from dynzoo.plans.plan import Simulation, check_trials, checked_values, choose_priors
from dynzoo.priors import level_of_data, noise_sd
from dynzoo.priors.defaults import FAMILY_PRIORS
from dynzoo.priors.forms import Prior, examples_of
from dynzoo.priors.levels import positive_level
from dynzoo.priors.ordered import ordered
from dynzoo.series import as_series, check_rows, check_support
from dynzoo.systems import MarkovChain

MAX_TAPE = 100_000_000  # rows times regimes, of which the filter keeps five arrays: 4 GB
ZERO_ADVICE = {"sigma": "Give it the size of the data's last digit."}


@dataclass(frozen=True)
class MarkovPlan(LocatedPlan):
    def theta(self, values: Mapping[str, Any], inputs: Any) -> Any:
        return self.system.theta(values, self.family.parameters)

    def first_state(self, method: Method) -> tuple[Sequence[str], Array]:
        return (), start_table(self.system.starts_stationary)


def plan_markov(
    system: MarkovChain, y: Any, priors: Mapping[str, Any] | None, family: str
) -> MarkovPlan:
    """Check the arguments of a factory for Markov chains."""
    if not isinstance(system, MarkovChain):
        raise TypeError(f"system must be a MarkovChain, as dz.MarkovChain(2) is, not {system!r}.")
    check_choice(family, "family", FAMILIES)
    law, series = FAMILIES[family], as_series(y, system.columns)
    check_rows(len(series.values), MAX_TAPE // system.regimes)
    check_support(series, law.data, family)
    sizes = system.axes(law.parameters)
    shapes = {name: tuple(each.values()) for name, each in sizes.items()}
    defaults = _defaults(system, law)
    given, locations = locate(defaults, priors, {"mean": data_location(y, series).squeeze()})
    if "trials" in given:
        check_trials(given["trials"], series)
    given = {name: _for_each_regime(prior, shapes.get(name, ())) for name, prior in given.items()}
    scale = series.scale.squeeze()
    # A lognormal sigma has no units, and 1 is already a wide one.
    scales = {"mean": scale, "sigma": None if law.data == "positive" else scale}
    chosen = choose_priors(defaults, given, series, scales, shapes, ZERO_ADVICE)
    _check_ranges(system, law, {name: examples_of(prior) for name, prior in chosen.items()})
    if (key := _label(chosen, sizes, law.spread)) is not None:
        chosen[key] = ordered(chosen[key], key, shapes[key])
    axes = {
        name: {dim: series.columns if dim == "column" else range(n) for dim, n in each.items()}
        for name, each in sizes.items()
    }
    notes = (*(family,) * (law != NORMAL), f"initial = {system.initial}")
    return MarkovPlan(
        system, series, chosen, shapes, family=law, notes=notes, locations=locations, axes=axes
    )


def simulate_markov(system: MarkovChain, params: Mapping[str, Any], family: Family) -> Simulation:
    """Check the values that a chain is to be simulated with."""
    sizes = system.axes(family.parameters)
    values = checked_values(params, sizes)
    for name, value in values.items():
        if value.shape not in ((), shape := tuple(sizes[name].values())):
            raise ValueError(
                f"{name} has the shape {value.shape}, but {system!r} needs {shape}, or one number."
            )
    _check_ranges(system, family, {name: value[None] for name, value in values.items()})
    _check_rising(values["mean"])
    table = start_table(system.starts_stationary)
    return Filter(FORWARD, system, family), system.theta(values, family.parameters), table


def _defaults(system: MarkovChain, family: Family) -> dict[str, Any]:
    mean: Callable[..., Any] = level_of_data if family.data == "real" else positive_level
    return {
        "transition": pm.Dirichlet.dist(np.ones(system.regimes)),
        "mean": pm.Uniform.dist(0, 1) if "trials" in family.parameters else mean,
        **{name: FAMILY_PRIORS.get(name, noise_sd) for name in family.parameters},
    }


def _for_each_regime(prior: Any, shape: tuple[int, ...]) -> Any:
    """Repeat a distribution of one row, where the parameter has a row for each regime."""
    if is_function(prior):
        return lambda scale: _for_each_regime(prior(scale), shape)
    is_law = (
        isinstance(prior, Variable) and prior.owner and isinstance(prior.owner.op, MeasurableOp)
    )
    if is_law and prior.name is None and len(shape) == 2 and prior.type.shape == shape[1:]:
        return change_dist_size(prior, shape[:1], expand=True)
    return prior


def _check_ranges(system: MarkovChain, family: Family, examples: Mapping[str, Array]) -> None:
    for transition in examples["transition"][:1]:
        system.check_transition(transition)
    low = {"real": -np.inf, "positive": np.finfo(float).tiny, "counts": 0.0}[family.data]
    means, high = examples["mean"], 1.0 if "trials" in family.parameters else np.inf
    if len(outside := means[(means < low) | (means > high)]):
        rule = "a chance, from 0 to 1" if high == 1 else "positive"
        raise ValueError(
            f"In the {family.name} family mean is {rule}, but it can be {outside[0]:g} here. "
            "Give it values or a prior within that range."
        )
    for name in set(family.parameters) - {"sigma"}:
        if len(outside := examples[name][examples[name] <= 0]):
            raise ValueError(f"{name} must be above 0, but it can be {outside[0]:g} here.")


def _check_rising(means: Array) -> None:
    if means.ndim and np.any(np.diff(means.reshape(len(means), -1)[:, 0]) < 0):
        raise ValueError(
            f"The regimes are numbered by rising mean, but mean is {means.tolist()}. List them "
            "from low to high, and reorder the other parameters to match."
        )


def _label(
    priors: Mapping[str, Prior], axes: Mapping[str, Mapping[str, int]], spread: str | None
) -> str | None:
    """The parameter whose prior is to be ordered: the mean, or the spread if there is one mean."""
    mean = priors["mean"]
    if mean.form == "distribution":
        return "mean"
    alike = not mean.value.ndim
    if mean.form == "fixed" and not alike:
        _check_rising(mean.value)
        alike = bool(np.all(mean.value == mean.value[0]))
    free = spread and "regime" in axes[spread] and priors[spread].form == "distribution"
    return spread if alike and free else None
