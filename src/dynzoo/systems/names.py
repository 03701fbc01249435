"""The rules for naming a system's states and parameters."""

from collections.abc import Collection, Mapping
from typing import Any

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


def check_names(names: Collection[str], reserved: Mapping[str, str]) -> None:
    """Refuse names that are repeated, or that mean something else in a model."""
    for name in names:
        if not (isinstance(name, str) and name.isidentifier()):
            raise ValueError(f"{name!r} cannot name a state or parameter: use a Python identifier.")
        if name in reserved:
            raise ValueError(f"The name {name!r} is taken by {reserved[name]}. Choose another.")
        if list(names).count(name) > 1:
            raise ValueError(f"The name {name!r} is given to two states or parameters.")
