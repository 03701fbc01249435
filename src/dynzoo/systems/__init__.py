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
from dynzoo.systems.linear_catalogue import (
    autoregression,
    local_trend,
    seasonal,
    vector_autoregression,
)
from dynzoo.systems.map import Map
from dynzoo.systems.markov import MarkovChain
from dynzoo.systems.network import coupled_maps
from dynzoo.systems.simulator import Simulator

__all__ = [
    "Flow",
    "Linear",
    "Map",
    "MarkovChain",
    "Simulator",
    "ar1",
    "autoregression",
    "coupled_maps",
    "henon",
    "hes1",
    "local_level",
    "local_trend",
    "logistic",
    "lorenz63",
    "lotka_volterra",
    "lpa",
    "quadratic",
    "repressilator",
    "ricker",
    "seasonal",
    "sir",
    "tent",
    "theta_logistic",
    "vector_autoregression",
]
