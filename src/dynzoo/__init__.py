"""A zoo of PyMC models for Bayesian inference in dynamical systems."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so `dynzoo --help` skips PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
