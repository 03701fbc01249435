"""Classical point estimators to set beside a posterior, and methods that need no model."""

from dynzoo.estimators.alternation import nakamura
from dynzoo.estimators.backward import backward_iteration
from dynzoo.estimators.denoising import denoise, lalley_nobel
from dynzoo.estimators.embedding import choose_dimension, choose_lag, embed
from dynzoo.estimators.estimate import Estimate
from dynzoo.estimators.invariant_measure import mcsharry_smith
from dynzoo.estimators.marginal import marginal_likelihood
from dynzoo.estimators.moment_equations import moments
from dynzoo.estimators.reconstruction import Reconstruction, reconstruct
from dynzoo.estimators.segments import pisarenko_sornette
from dynzoo.estimators.shadowing import shadowing_time
from dynzoo.estimators.synchrony import synchronisation
from dynzoo.estimators.whole_orbit import least_squares, maximum_likelihood
from dynzoo.estimators.windows import one_step, total_least_squares

__all__ = [
    "Estimate",
    "Reconstruction",
    "backward_iteration",
    "choose_dimension",
    "choose_lag",
    "denoise",
    "embed",
    "lalley_nobel",
    "least_squares",
    "marginal_likelihood",
    "maximum_likelihood",
    "mcsharry_smith",
    "moments",
    "nakamura",
    "one_step",
    "pisarenko_sornette",
    "reconstruct",
    "shadowing_time",
    "synchronisation",
    "total_least_squares",
]
