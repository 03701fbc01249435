"""What moves: the kinds of system, and ready instances of them."""

from dynzoo.systems.catalogue import (
    ar1,
    local_level,
    logistic,
    lotka_volterra,
    quadratic,
    ricker,
    sir,
    tent,
    theta_logistic,
)
from dynzoo.systems.flow import Flow
from dynzoo.systems.linear import Linear
from dynzoo.systems.map import Map
from dynzoo.systems.simulator import Simulator

__all__ = [
    "Flow",
    "Linear",
    "Map",
    "Simulator",
    "ar1",
    "local_level",
    "logistic",
    "lotka_volterra",
    "quadratic",
    "ricker",
    "sir",
    "tent",
    "theta_logistic",
]
