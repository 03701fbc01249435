from . import estimators, features, models, plots, priors, systems
from .fitting import ConvergenceWarning, MisfitWarning, fit
from .likelihood import log_likelihood
from .simulation import EscapeError, simulate
from .smoothing import smooth
from .study import concentration
from .systems import Flow, Linear, Map

__all__ = [
    "ConvergenceWarning",
    "EscapeError",
    "Flow",
    "Linear",
    "Map",
    "MisfitWarning",
    "concentration",
    "estimators",
    "features",
    "fit",
    "log_likelihood",
    "models",
    "plots",
    "priors",
    "simulate",
    "smooth",
    "systems",
]
