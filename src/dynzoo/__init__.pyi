from . import models, plots, priors, systems
from .fitting import ConvergenceWarning, MisfitWarning, fit
from .likelihood import log_likelihood
from .simulation import EscapeError, simulate
from .smoothing import smooth
from .study import concentration
from .systems import Flow, Linear, Map, Simulator

__all__ = [
    "ConvergenceWarning",
    "EscapeError",
    "Flow",
    "Linear",
    "Map",
    "MisfitWarning",
    "Simulator",
    "concentration",
    "fit",
    "log_likelihood",
    "models",
    "plots",
    "priors",
    "simulate",
    "smooth",
    "systems",
]
