"""The zoo: one model factory for each noise setting."""

from dynzoo.models.berliner import berliner
from dynzoo.models.likelihood_free import likelihood_free
from dynzoo.models.linear_gaussian import linear_gaussian
from dynzoo.models.meyer_christensen import meyer_christensen

__all__ = ["berliner", "likelihood_free", "linear_gaussian", "meyer_christensen"]
