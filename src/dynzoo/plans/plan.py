"""What every factory does: check all of its input first, and only then add to a model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph import Variable

from dynzoo.arguments import check_finite, check_known, check_sd
from dynzoo.distribution import add_coordinates, add_filtered
from dynzoo.filters.contract import Filter, Method
from dynzoo.filters.families import NORMAL, Family
from dynzoo.jit import Array
from dynzoo.priors.forms import Prior, add_priors, as_prior, check_noise, check_shape
from dynzoo.series import Series
from dynzoo.systems.names import given_priors
from dynzoo.systems.nonlinear import NOISES

NO_TABLE = np.empty((0, 2))

# What `simulate` runs: a filter, its theta as a graph of constants, and its table.
type Simulation = tuple[Filter, Any, Array]


@dataclass(frozen=True)
class Plan:
    """The checked ingredients of a model. Each kind of system says how they reach its kernels."""

    system: Any
    series: Series
    priors: dict[str, Prior]
    shapes: dict[str, tuple[int, ...]]
    _: KW_ONLY
    # The dimension of each vector parameter, and its labels.
    coords: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    family: Family = NORMAL
    notes: tuple[str, ...] = ()  # what the model prints beside its fixed values

    def theta(self, values: Mapping[str, Any], inputs: Any) -> Any:
        """The kernels' theta, from a graph for each prior and one for the series' inputs."""
        raise NotImplementedError

    def first_state(self, method: Method) -> tuple[Sequence[str], Array]:
        """The priors that `method` integrates out, and its table."""
        return (), NO_TABLE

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

    def build(self, title: str, method: Method) -> pm.Model:
        """Add the priors, then `y` with `method` as its likelihood."""
        filter = Filter(method, self.system, self.family)
        filter.kernel("likelihood")  # a function that cannot be traced fails here, not half-way
        vectors = {
            k: p.scale for k, p in self.priors.items() if p.scale is not None and p.scale.ndim
        }
        scales = [Prior("fixed", v.get_value()).describe(f"{k}_scale") for k, v in vectors.items()]
        return self.build_with(title, filter, scales)

    def build_with(self, title: str, filter: Filter, remarks: Sequence[str] = ()) -> pm.Model:
        """The same with any filter. The model prints the `remarks` after its fixed values."""
        hidden, table = self.first_state(filter.method)
        model, values = self.start(leave_out=hidden)
        shown = [p.describe(k) for k, p in self.priors.items() if k in hidden or p.form == "fixed"]
        label = f"{title}[{', '.join([filter.method.name, *self.notes, *shown, *remarks])}]"
        inputs = pytensor.shared(self.series.inputs)
        add_filtered(model, filter, self.theta(values, inputs), self.series, inputs, table, label)
        return model


def choose_priors(
    defaults: Mapping[str, Any],
    priors: Mapping[str, Any] | None,
    series: Series,
    scales: Mapping[str, Any],
    shapes: Mapping[str, tuple[int, ...]],
    zero_advice: Mapping[str, str],
) -> dict[str, Prior]:
    """The user's priors over the defaults, all checked."""
    priors = given_priors(priors)
    check_known(priors, "priors", defaults)
    model = pm.Model.get_context(error_if_none=False)
    chosen = {}
    for name, given in {**defaults, **priors}.items():
        chosen[name] = as_prior(given, name, scales.get(name, series.scale.mean()), model)
        check_shape(chosen[name], name, shapes.get(name, ()))
        if name in NOISES:
            check_noise(chosen[name], name, zero_advice.get(name))
    return chosen


def checked_values(
    params: Mapping[str, Any], needed: Collection[str], optional: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """The values to simulate with. A noise that is left out is 0."""
    known = list(dict.fromkeys([*needed, *optional]))
    check_known(params, "params", known)
    values = {name: np.zeros(()) for name in NOISES if name in known}
    values |= {name: check_finite(value, name) for name, value in params.items()}
    if absent := [name for name in needed if name not in values]:
        raise ValueError(f"params needs a value for {absent}.")
    for name in NOISES:
        check_sd(params.get(name, 0.0), name)
    return values


def check_trials(given: Any, series: Series) -> None:
    """The binomial family's number of trials is fixed, whole, and no less than any count."""
    trials = np.asarray(given if not isinstance(given, Variable) else None)
    if trials.dtype.kind in "iuf" and trials.ndim:
        check_shape(Prior("fixed", trials), "trials", series.scale.squeeze().shape)
    if trials.dtype.kind not in "iuf" or np.any(trials % 1) or np.any(series.values > trials):
        raise ValueError(
            'The binomial family needs priors={"trials": n}, with a whole number n that is at '
            f"least the largest count, {np.nanmax(series.values):g}."
        )
