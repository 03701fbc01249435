"""The rules for a system's named states, parameters and inputs."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from pytensor.graph import Variable

RESERVED = {
    "y": "the observed series",
    "t": "the row number",
    "time": "the time coordinate",
    "column": "the coordinate of the observed columns",
    "state": "the coordinate of the states",
    "chain": "a dimension of the posterior",
    "draw": "a dimension of the posterior",
}


def check_mapping(value: Any, role: str) -> None:
    """Refuse anything but a dictionary of priors."""
    if not isinstance(value, Mapping):
        raise TypeError(
            f"{role} must be a dict from names to priors, such as "
            f'{{"a": pm.Uniform.dist(0, 2)}}, not {value!r}.'
        )


def given_priors(priors: Any) -> Mapping[str, Any]:
    """The argument `priors`, which may be None."""
    priors = {} if priors is None else priors
    check_mapping(priors, "priors")
    return priors


def check_names(names: Collection[str], reserved: Mapping[str, str]) -> None:
    """Refuse names that are repeated, or that mean something else in a model."""
    for name in names:
        if not (isinstance(name, str) and name.isidentifier()):
            raise ValueError(f"{name!r} cannot name a state or parameter: use a Python identifier.")
        if name in reserved:
            raise ValueError(f"The name {name!r} is taken by {reserved[name]}. Choose another.")
        if list(names).count(name) > 1:
            raise ValueError(f"The name {name!r} is given to two states or parameters.")


def check_no_ranges(priors: Mapping[str, Any]) -> None:
    """Refuse a pair of numbers, which could be read as a range or as a fixed vector."""
    for name, prior in priors.items():
        if isinstance(prior, tuple | list):
            raise TypeError(
                f"The prior of {name} is {prior}. For a range, use pm.Uniform.dist(low, high)."
            )


def check_used(inputs: Mapping[str, Any], used: Collection[Any]) -> None:
    """Refuse `t` or a covariate whose symbol the traced graph does not hold."""
    if unused := [name for name, symbol in inputs.items() if symbol not in used]:
        raise ValueError(
            f"The arguments {unused} have no effect. `==` and `!=` do not compare symbolic "
            "values: write pt.eq(t, 3) for t == 3."
        )


def shapes_of(params: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    """The shape of each default prior, in whichever form it is given."""
    priors = {name: each(1.0) if callable(each) else each for name, each in params.items()}
    return {
        name: prior.type.shape if isinstance(prior, Variable) else np.shape(prior)
        for name, prior in priors.items()
    }
