from . import models, plots, priors, systems
from .decoding import regimes
from .fitting import ConvergenceWarning, MisfitWarning, fit
from .likelihood import log_likelihood
from .simulation import EscapeError, simulate
from .smoothing import smooth
from .study import concentration
from .systems import Flow, Linear, Map, MarkovChain

__all__ = [
    "ConvergenceWarning",
    "EscapeError",
    "Flow",
    "Linear",
    "Map",
    "MarkovChain",
    "MisfitWarning",
    "concentration",
    "fit",
    "log_likelihood",
    "models",
    "plots",
    "priors",
    "regimes",
    "simulate",
    "smooth",
    "systems",
]
