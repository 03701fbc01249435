"""What moves: the kinds of system, and ready instances of them."""

from dynzoo.systems.catalogue import ar1, local_level, logistic, quadratic
from dynzoo.systems.linear import Linear
from dynzoo.systems.map import Map

__all__ = ["Linear", "Map", "ar1", "local_level", "logistic", "quadratic"]
