"""Figures of studies and of fits."""

from dynzoo.plots.studies import (
    calibration,
    concentration,
    errors,
    gaussian_distance,
    local_rates,
    outside,
)

__all__ = ["calibration", "concentration", "errors", "gaussian_distance", "local_rates", "outside"]
