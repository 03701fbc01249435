"""The forms that a prior can take, and how each enters a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.abstract import MeasurableOp
from pymc.printing import str_for_dist
from pymc.pytensorf import rvs_in_graph
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from dynzoo import graphs
from dynzoo.arguments import check_finite

SIGN_CHECK_DRAWS = 100


@dataclass(frozen=True)
class Prior:
    """A checked prior: a fixed array, a distribution, or a graph of the enclosing model."""

    form: Literal["fixed", "distribution", "variable"]
    value: Any

    @property
    def stands_alone(self) -> bool:
        """Whether it is a distribution that depends on no other variable."""
        return self.form == "distribution" and not rvs_in_graph(self.value.owner.inputs)

    def describe(self, name: str) -> str:
        if self.form == "fixed":
            return f"{name} = {np.array2string(self.value, precision=6, separator=', ')}"
        return f"{name} ~ {str_for_dist(self.value).rpartition(' ~ ')[2]}"


def as_prior(given: Any, name: str, scale: Any, model: pm.Model | None) -> Prior:
    """Check one prior. A function is called with `scale`."""
    if hasattr(given, "to_pymc"):  # PreliZ, which need not be installed
        with pm.Model(model=None):
            given = change_dist_size(given.to_pymc(name=name), (), expand=True)
    elif callable(given) and not isinstance(given, type):
        # As a shared variable, another scale needs no new compiled code.
        given = given(pytensor.shared(np.asarray(scale, dtype=float)))
    if not isinstance(given, Variable):
        if np.asarray(given).dtype.kind not in "iuf":
            raise TypeError(
                f"The prior of {name} must be a number, a distribution such as "
                f"pm.Normal.dist(0, 1), a PreliZ distribution or a variable of the enclosing "
                f"model, not {given!r}."
            )
        return Prior("fixed", check_finite(given, name))
    known = set() if model is None else set(model.root.basic_RVs)
    is_new = given not in known and given.owner and isinstance(given.owner.op, MeasurableOp)
    strangers = [
        each
        for each in ancestors([given] if not is_new else [], blockers=known)
        if each.owner and isinstance(each.owner.op, MeasurableOp) and each not in known
    ]
    # Only a variable that some model has registered can print itself.
    if strangers or (is_new and "str_repr" in vars(given)):
        raise ValueError(
            f"The prior of {name} uses a random variable that the enclosing model does not have. "
            "Give a plain pm.X.dist(), or call the factory inside that variable's model."
        )
    if is_new and not given.dtype.startswith("float"):
        raise ValueError(f"The prior of {name} is discrete, but {name} is a continuous quantity.")
    return Prior("distribution" if is_new else "variable", given)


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
    if prior.form == "fixed":
        least = prior.value.min()
    elif (
        prior.stands_alone
        and pm.distributions.transforms._default_transform(prior.value.owner.op, prior.value)
        is not pm.distributions.transforms.log
    ):
        least = draws_of(prior.value, SIGN_CHECK_DRAWS, 0).min()
    else:
        return
    if least < 0:
        raise ValueError(
            f"{name} is a standard deviation, but {prior.describe(name)} lets it be negative. "
            "Use a positive number, or a prior such as pm.HalfNormal.dist(1)."
        )
    if least == 0 and zero_advice and prior.form == "fixed":
        raise ValueError(f"{name} cannot be fixed at 0 in this model. {zero_advice}")


def draws_of(distribution: Any, count: int, seed: Any) -> np.ndarray:
    """Draws from a copy, which leaves the distribution's own random stream alone."""
    try:
        return graphs.draw([change_dist_size(distribution, (count,), expand=True)], 1, seed)[0][0]
    except NotImplementedError:  # an improper prior
        return np.full(count, np.nan)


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
            size = () if prior.value.ndim else shapes.get(name, ())
            copy = change_dist_size(prior.value, size, expand=True)
            values[name] = model.register_rv(copy, name, dims=dims.get(name))
        else:
            values[name] = pytensor.shared(prior.value) if prior.form == "fixed" else prior.value
    return values
