"""The zoo: one model factory for each noise setting."""

from dynzoo.models.berliner import berliner
from dynzoo.models.change_point import change_point
from dynzoo.models.dynamical_noise import dynamical_noise
from dynzoo.models.hidden_markov import hidden_markov
from dynzoo.models.likelihood_free import likelihood_free
from dynzoo.models.linear_gaussian import linear_gaussian
from dynzoo.models.meyer_christensen import meyer_christensen
from dynzoo.models.noise_free import noise_free
from dynzoo.models.panel import panel

__all__ = [
    "berliner",
    "change_point",
    "dynamical_noise",
    "hidden_markov",
    "likelihood_free",
    "linear_gaussian",
    "meyer_christensen",
    "noise_free",
    "panel",
]
