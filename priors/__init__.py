"""Default priors, and the forms in which a prior can be given."""

from dynzoo.priors.defaults import noise_sd, size_of_data
from dynzoo.priors.levels import level_of_data
from dynzoo.priors.partials import correlations, stationary_coefficients

__all__ = ["correlations", "level_of_data", "noise_sd", "size_of_data", "stationary_coefficients"]
