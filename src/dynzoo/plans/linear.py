"""The arguments of a linear system's model or simulation."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pymc as pm
import pytensor

from dynzoo import graphs
from dynzoo.arguments import check_known, check_sd
from dynzoo.filters.contract import Filter, Method
from dynzoo.filters.kalman import KALMAN
from dynzoo.filters.linear_system import start_table
from dynzoo.jit import Array
from dynzoo.plans.located import LocatedPlan, data_location, locate
from dynzoo.plans.plan import Simulation, checked_values, choose_priors
from dynzoo.priors import noise_sd
from dynzoo.priors.forms import add_priors, check_enclosed, check_noise
from dynzoo.series import as_series, check_rows
from dynzoo.systems import Linear, Map
from dynzoo.systems.linear import Initial, first_state
from dynzoo.systems.matrices import check_matrices, first_level

MAX_TAPE = 500_000_000  # numbers that the Kalman filter may have to keep: 4 GB
VALIDITY_DRAWS = 200


@dataclass(frozen=True)
class LinearPlan(LocatedPlan):
    initial: Initial
    level: Array | None  # where predictive draws of a diffuse start begin
    changing: tuple[str, ...] = ()

    def varying_with(self, names: Collection[str]) -> LinearPlan:
        """This plan, with every entry that depends on these parameters laid out row by row.

        Its `theta` takes for each of them one value, or a value with a leading axis over the rows.
        """
        check_known(names, "The list of changing parameters", self.system.params)
        return replace(self, changing=tuple(dict.fromkeys([*self.changing, *names])))

    def theta(self, values: Mapping[str, Any], inputs: Any) -> Any:
        level = None if self.level is None else pytensor.shared(self.level, shape=self.level.shape)
        return self.system.theta(values, self.initial, inputs, level, self.changing)

    def first_state(self, method: Method) -> tuple[Sequence[str], Array]:
        return (), start_table(self.initial, self.system.varying(self.changing))


def plan_linear(
    system: Linear,
    y: Any,
    priors: Mapping[str, Any] | None,
    initial: Initial | None,
    covariates: Any = None,
) -> LinearPlan:
    """Check the arguments of a factory for linear systems."""
    if not isinstance(system, Linear):
        advice = " A Map goes to dynzoo.models.berliner or meyer_christensen." * isinstance(
            system, Map
        )
        raise TypeError(f"system must be a Linear, not {system!r}.{advice}")
    initial = system.initial if initial is None else initial
    first_state(initial, system.size)
    series = as_series(y, system.columns, system.covariates, covariates)
    check_rows(len(series.values), MAX_TAPE // (system.size + len(system.columns)) ** 2)
    if isinstance(priors, Mapping) and (states := set(priors) & set(system.state_names)):
        raise ValueError(
            f"The first state {sorted(states)} is set by initial=(mean, cov), not by priors."
        )
    shapes = {name: symbol.type.shape for name, symbol in system.symbols.items()}
    given, locations = locate(system.params, priors, system.scales(data_location(y, series)))
    chosen = choose_priors(system.params, given, series, system.scales(series.scale), shapes, {})
    for name in _further_noises(system):
        check_noise(chosen[name], name, None)
    enclosing = pm.Model.get_context(error_if_none=False)
    template = system.theta(system.symbols, initial, series.inputs)
    check_enclosed(template, "The system or its initial state", enclosing)
    with pm.Model(model=None) as trial:
        theta = system.theta(add_priors(trial, chosen, shapes, {}), initial, series.inputs)
    example, level = _valid_example(system, theta, initial), None
    if example is not None and isinstance(initial, str) and initial == "diffuse":
        level = first_level(system, example, series.values)
    notes = (f"initial = {' '.join(str(initial).split())}",)
    axes = {
        name: {dim: series.columns if labels is None else labels for dim, labels in each.items()}
        for name, each in system.dims.items()
    }
    return LinearPlan(
        system, series, chosen, shapes, initial, level, notes=notes, locations=locations, axes=axes
    )


def _further_noises(system: Linear) -> list[str]:
    """The parameters such as `tau_slope`, which are standard deviations as `tau` is."""
    return [k for k, prior in system.params.items() if k.startswith("tau_") and prior is noise_sd]


def _valid_example(system: Linear, theta: Any, initial: Initial) -> Array | None:
    """A draw of theta, once some draw has shown that the priors allow a valid model."""
    try:
        thetas = graphs.draw([theta], 1, 0)[0]
    except NotImplementedError:  # an improper prior cannot be drawn from
        return None
    try:
        check_matrices(system, thetas, initial)
    except ValueError:
        check_matrices(system, graphs.draw([theta], VALIDITY_DRAWS, 0)[0], initial)
    return thetas[0]


def simulate_linear(
    system: Linear, params: Mapping[str, Any], inputs: Array, changing: Collection[str] = ()
) -> Simulation:
    """Check the values that a linear system is to be simulated with."""
    noises = _further_noises(system)
    values = checked_values({**dict.fromkeys(noises, 0.0), **params}, system.params)
    for name in noises:
        check_sd(params.get(name, 0.0), name)
    theta = system.theta(values, system.initial, inputs)
    check_matrices(system, graphs.value_of(theta)[None], system.initial)
    if changing:
        theta = system.theta(values, system.initial, inputs, None, changing)
    return Filter(KALMAN, system), theta, start_table(system.initial, system.varying(changing))
