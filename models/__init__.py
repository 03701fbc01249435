"""The zoo: one model factory for each noise setting."""

from dynzoo.models.berliner import berliner
from dynzoo.models.dynamical_noise import dynamical_noise
from dynzoo.models.hidden_markov import hidden_markov
from dynzoo.models.linear_gaussian import linear_gaussian
from dynzoo.models.meyer_christensen import meyer_christensen
from dynzoo.models.noise_free import noise_free

__all__ = [
    "berliner",
    "dynamical_noise",
    "hidden_markov",
    "linear_gaussian",
    "meyer_christensen",
    "noise_free",
]
