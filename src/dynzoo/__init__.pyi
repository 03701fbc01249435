from . import datasets, models, plots, priors, systems
from .fitting import ConvergenceWarning, MisfitWarning, fit
from .likelihood import log_likelihood
from .reading import read_series
from .simulation import EscapeError, simulate
from .smoothing import smooth
from .studies.calibration import calibrate
from .studies.concentration import concentration
from .systems import Flow, Linear, Map

__all__ = [
    "ConvergenceWarning",
    "EscapeError",
    "Flow",
    "Linear",
    "Map",
    "MisfitWarning",
    "calibrate",
    "concentration",
    "datasets",
    "fit",
    "log_likelihood",
    "models",
    "plots",
    "priors",
    "read_series",
    "simulate",
    "smooth",
    "systems",
]
