"""The forms that a prior can take, and how each enters a model."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.abstract import MeasurableOp
from pymc.printing import str_for_dist
from pytensor.graph import Constant, Variable, graph_replace
from pytensor.graph.traversal import ancestors, graph_inputs

from dynzoo import graphs
from dynzoo.arguments import check_finite

EXAMPLES = 100  # draws by which a prior is checked


@dataclass(frozen=True)
class Prior:
    """A checked prior: a fixed array, a distribution, or a graph of the enclosing model."""

    form: Literal["fixed", "distribution", "variable"]
    value: Any
    stands_alone: bool = False  # a distribution that depends on nothing in the enclosing model
    scale: Any = None  # the shared variable through which it follows the data

    def describe(self, name: str) -> str:
        if self.form == "fixed":
            return f"{name} = {np.array2string(self.value, precision=6, separator=', ')}"
        return f"{name} ~ {str_for_dist(self.value).rpartition(' ~ ')[2]}"


def as_prior(given: Any, name: str, scale: Any, model: pm.Model | None) -> Prior:
    """Check one prior. A function is called with `scale`, or with 1 if that is None."""
    shared = None
    if hasattr(given, "to_pymc"):  # PreliZ, which need not be installed
        if not getattr(given, "is_frozen", True):
            raise ValueError(f"The PreliZ prior of {name} has no parameter values.")
        with pm.Model(model=None):
            given = change_dist_size(given.to_pymc(name=name), (), expand=True)
    elif callable(given) and not isinstance(given, type):
        if scale is not None:
            # As a shared variable, another scale needs no new compiled code.
            shared = pytensor.shared(np.asarray(scale, dtype=float), shape=np.shape(scale))
        given = given(pt.constant(np.ones(())) if shared is None else shared)
    if not isinstance(given, Variable):
        if np.asarray(given).dtype.kind not in "iuf":
            raise TypeError(
                f"The prior of {name} must be a number, a distribution such as "
                f"pm.Normal.dist(0, 1), a PreliZ distribution or a variable of the enclosing "
                f"model, not {given!r}."
            )
        return Prior("fixed", check_finite(given, name))
    known = set() if model is None else set(model.root.named_vars.values())
    if given in known or not (given.owner and isinstance(given.owner.op, MeasurableOp)):
        check_enclosed(given, f"The prior of {name}", model)
        return Prior("variable", given)
    check_enclosed(given, f"The prior of {name}", model, _components(given))
    if not given.dtype.startswith("float"):
        raise ValueError(f"The prior of {name} is discrete, but {name} is a continuous quantity.")
    used = set(ancestors([given]))
    return Prior(
        "distribution", _folded(given), known.isdisjoint(used), shared if shared in used else None
    )


def check_enclosed(
    graph: Any, role: str, model: pm.Model | None, own: Collection[Any] = ()
) -> None:
    """Every random variable of a graph must be the enclosing model's, or one of its `own`."""
    known = () if model is None else set(model.root.basic_RVs)
    if any(each not in own for each in graphs.random_variables([graph], known)):
        raise ValueError(
            f"{role} uses a random variable that the enclosing model does not have. Give a plain "
            "pm.X.dist() as a prior, or call the factory inside that variable's model."
        )


def _components(distribution: Any) -> set[Any]:
    """A distribution and those that it is made of, as a mixture is. A model's variable has none."""
    node = distribution.owner
    if not (node and isinstance(node.op, MeasurableOp)) or "str_repr" in vars(distribution):
        return set()
    parts = node.inputs if isinstance(node.op, SymbolicRandomVariable) else []
    return set(node.outputs).union(*map(_components, parts))


@lru_cache(maxsize=256)
def _folded(distribution: Any) -> Any:
    """Work out constant arguments, such as 1 / beta, which a model would print as <constant>."""
    swaps = {
        each: pt.constant(graphs.value_of(each))
        for each in distribution.owner.inputs
        if each.owner and all(isinstance(x, Constant) for x in graph_inputs([each]))
    }
    return graph_replace(distribution, swaps) if swaps else distribution


def check_shape(prior: Prior, name: str, shape: tuple[int, ...]) -> None:
    """A prior has its parameter's shape, or is one number's and applies to each entry."""
    given = prior.value.shape if prior.form == "fixed" else prior.value.type.shape
    if given and (
        len(given) != len(shape)
        or not all(a in (b, None) for a, b in zip(given, shape, strict=True))
    ):
        raise ValueError(
            f"The prior of {name} has the shape {given}, but {name} has the shape {shape}."
        )


def check_noise(prior: Prior, name: str, zero_advice: str | None) -> None:
    """A standard deviation is not negative, nor fixed at 0 if there is advice against that."""
    least = examples_of(prior).min(initial=np.inf)
    if least < 0:
        raise ValueError(
            f"{name} is a standard deviation, but its prior lets it be negative. "
            "Use a positive number, or a prior such as pm.HalfNormal.dist(1)."
        )
    # Dynamical noise may leave out some of the states.
    if (
        zero_advice
        and prior.form == "fixed"
        and (prior.value.max() if name == "tau" else least) == 0
    ):
        raise ValueError(f"{name} cannot be fixed at 0 in this model. {zero_advice}")


def examples_of(prior: Prior) -> np.ndarray:
    """Some values that a prior allows, along a leading axis. There are none if it is improper."""
    if prior.form == "fixed":
        return prior.value[None]
    try:
        if prior.stands_alone:
            return _sampler(prior.value, EXAMPLES)(0)
        return graphs.draw([prior.value], EXAMPLES, 0)[0]
    except NotImplementedError:
        return np.empty(0)


def draws_of(distribution: Any, count: int, seed: Any) -> np.ndarray:
    """Draws from a copy, which leaves the distribution's own random stream alone."""
    try:
        return _sampler(distribution, count)(seed)
    except NotImplementedError:  # an improper prior
        return np.full(count, np.nan)


@lru_cache(maxsize=256)
def _sampler(distribution: Any, count: int) -> Callable[[Any], np.ndarray]:
    """Compiling takes far longer than drawing, so it is done once."""
    try:
        batch, calls = change_dist_size(distribution, (count,), expand=True), 1
    except NotImplementedError:  # an ordered or a stationary prior is the law of one array
        batch, calls = change_dist_size(distribution, (), expand=True)[None], count
    sample = graphs.sampler([batch], mode=graphs.quickest_mode([batch]))
    return lambda seed: np.concatenate(sample(calls, seed)[0])


def first_value(given: Any, name: str, rng: np.random.Generator) -> np.ndarray:
    """A state's value at the first row, drawn from its prior."""
    prior = as_prior(given, name, 1.0, None)
    value = prior.value if prior.form == "fixed" else draws_of(prior.value, 1, rng)[0]
    if np.isnan(value).any():
        raise ValueError(
            f"The prior of {name} cannot be drawn from. Give {name} a value in params."
        )
    return value


def add_priors(
    model: pm.Model,
    priors: Mapping[str, Prior],
    shapes: Mapping[str, tuple[int, ...]],
    dims: Mapping[str, tuple[str]],
) -> dict[str, Any]:
    """Register the distributions among `priors`, and return a graph for each name."""
    values = {}
    for name, prior in priors.items():
        if prior.form == "distribution":
            # `register_rv` renames what it is given, so a system's own prior goes in as a copy.
            if prior.scale is not None:
                # PyMC takes a shared variable that it does not know for one that has changed.
                prior.scale.name = model.name_for(f"{name}_scale")
                model.register_data_var(prior.scale)
            size = () if prior.value.ndim else shapes.get(name, ())
            copy = change_dist_size(prior.value, size, expand=True)
            values[name] = model.register_rv(copy, name, dims=dims.get(name))
        elif prior.form == "fixed":
            values[name] = pytensor.shared(prior.value)
            values[name].tag.fixes = name
        else:
            values[name] = prior.value
    return values


def fixed_values(model: pm.Model) -> dict[str, Any]:
    """The numbers that `add_priors` fixed in a model, but for those on which its series differ."""
    found: dict[str, list[Any]] = {}
    for each in graph_inputs(model.observed_RVs):
        if name := getattr(each.tag, "fixes", None):
            found.setdefault(name, []).append(graphs.value_of(each).tolist())
    return {name: first for name, (first, *rest) in found.items() if all(x == first for x in rest)}
