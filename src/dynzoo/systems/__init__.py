"""What moves: the kinds of system, and ready instances of them."""

from dynzoo.systems.catalogue import (
    ar1,
    henon,
    hes1,
    local_level,
    logistic,
    lorenz63,
    lotka_volterra,
    lpa,
    quadratic,
    repressilator,
    ricker,
    sir,
    tent,
    theta_logistic,
)
from dynzoo.systems.flow import Flow
from dynzoo.systems.linear import Linear
from dynzoo.systems.map import Map

__all__ = [
    "Flow",
    "Linear",
    "Map",
    "ar1",
    "henon",
    "hes1",
    "local_level",
    "logistic",
    "lorenz63",
    "lotka_volterra",
    "lpa",
    "quadratic",
    "repressilator",
    "ricker",
    "sir",
    "tent",
    "theta_logistic",
]
