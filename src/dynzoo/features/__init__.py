"""What a system does in the long run, at given parameters or over the draws of a fit."""

from dynzoo.features.correlation import correlation_dimension
from dynzoo.features.density import invariant_density
from dynzoo.features.diagram import bifurcation
from dynzoo.features.spectrum import chaos_probability, entropy, kaplan_yorke, lyapunov

__all__ = [
    "bifurcation",
    "chaos_probability",
    "correlation_dimension",
    "entropy",
    "invariant_density",
    "kaplan_yorke",
    "lyapunov",
]
