from . import datasets, models, plots, priors, systems
from .decoding import regimes
from .fitting import ConvergenceWarning, MisfitWarning, fit
from .likelihood import log_likelihood
from .reading import read_series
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
    "datasets",
    "fit",
    "log_likelihood",
    "models",
    "plots",
    "priors",
    "read_series",
    "regimes",
    "simulate",
    "smooth",
    "systems",
]
