from . import datasets, estimators, features, models, plots, priors, systems
from .comparison import Comparison, compare
from .decoding import regimes
from .fitting import ConvergenceWarning, MisfitWarning, fit
from .forecasting import forecast
from .innovations import residuals
from .likelihood import log_likelihood
from .reading import read_series
from .simulation import EscapeError, simulate
from .smoothing import smooth
from .storage import load, save
from .studies.calibration import calibrate
from .studies.concentration import concentration
from .systems import Flow, Linear, Map, MarkovChain, Simulator
from .updating import update

__all__ = [
    "Comparison",
    "ConvergenceWarning",
    "EscapeError",
    "Flow",
    "Linear",
    "Map",
    "MarkovChain",
    "MisfitWarning",
    "Simulator",
    "calibrate",
    "compare",
    "concentration",
    "datasets",
    "estimators",
    "features",
    "fit",
    "forecast",
    "load",
    "log_likelihood",
    "models",
    "plots",
    "priors",
    "read_series",
    "regimes",
    "residuals",
    "save",
    "simulate",
    "smooth",
    "systems",
    "update",
]
