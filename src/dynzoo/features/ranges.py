"""A prior as a search needs it: where its support ends, and some values from it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from zlib import crc32

import numpy as np
from pytensor.graph import Variable

from dynzoo.jit import Array
from dynzoo.priors.forms import as_prior, check_shape, draws_of
from dynzoo.priors.tabulation import tabulate
from dynzoo.systems import Flow, Linear, Map

DRAWS = 512


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    draws: Array  # (DRAWS,)


def range_of(given: Any, name: str, scale: float = 1.0) -> Range:
    """The range of a prior in any form. A fixed value is a range of no width."""
    if isinstance(given, Variable):
        return _remembered(given, name, 1.0)
    return (_remembered if callable(given) else _range)(given, name, scale)


def _range(given: Any, name: str, scale: float) -> Range:
    prior = as_prior(given, name, scale, None)
    check_shape(prior, name, ())
    if prior.form == "fixed":
        return Range(float(prior.value), float(prior.value), np.full(DRAWS, prior.value))
    draws = draws_of(prior.value, DRAWS, crc32(name.encode()))
    if np.isnan(draws).any():
        raise ValueError(
            f"The prior of {name} is improper, and so gives no range to search. Give it a number, "
            "or a prior such as pm.Uniform.dist(low, high)."
        )
    low, high = tabulate(prior.value, name, False)[[0, -1], 0]
    return Range(float(low), float(high), draws)


_remembered = lru_cache(maxsize=256)(_range)


def check_nonlinear(system: Any, advice: str = "") -> None:
    """Refuse anything but a map or a flow. `advice` is for a linear system."""
    if not isinstance(system, Map | Flow):
        shown = repr(system) if isinstance(system, Linear) else f"a {type(system).__name__}"
        advice = advice if isinstance(system, Linear) else " It is the first argument."
        raise TypeError(f"system must be a Map or a Flow, not {shown}.{advice}")
