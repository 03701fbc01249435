"""Figures of studies and of fits."""

from dynzoo.plots.checks import lags, predictive, residuals
from dynzoo.plots.maps import fitted_map
from dynzoo.plots.parameters import posterior
from dynzoo.plots.paths import forecast, regimes, states
from dynzoo.plots.studies import (
    calibration,
    concentration,
    errors,
    gaussian_distance,
    local_rates,
    outside,
)

__all__ = [
    "calibration",
    "concentration",
    "errors",
    "fitted_map",
    "forecast",
    "gaussian_distance",
    "lags",
    "local_rates",
    "outside",
    "posterior",
    "predictive",
    "regimes",
    "residuals",
    "states",
]
