from . import datasets, models, plots, priors, systems
from .comparison import Comparison, compare
from .forecasting import forecast
from .residuals import residuals
from .storage import load, save
from .updating import update
from .decoding import regimes
from .fitting import ConvergenceWarning, MisfitWarning, fit
from .likelihood import log_likelihood
from .reading import read_series
from .simulation import EscapeError, simulate
from .smoothing import smooth
from .study import concentration
from .systems import Flow, Linear, Map, MarkovChain, Simulator

__all__ = [
    "ConvergenceWarning",
    "EscapeError",
    "Flow",
    "Linear",
    "Map",
    "MarkovChain",
    "MisfitWarning",
    "Simulator",
    "concentration",
    "datasets",
    "fit",
    "Comparison",
    "compare",
    "forecast",
    "residuals",
    "load",
    "save",
    "update",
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
