"""Default priors, and the forms in which a prior can be given."""

from dynzoo.priors.defaults import noise_sd, size_of_data

__all__ = ["noise_sd", "size_of_data"]
