"""The posterior's mass outside balls that shrink around the truth.

A posterior contracts at the rate r if it leaves ever less mass outside balls that shrink more
slowly than n^-r. Outside those that shrink faster, it leaves all.
"""

import numpy as np
import xarray as xr

SHRINK = (0.0, 0.25, 0.5, 1.0)  # the radii fall like n^-shrink
FIRST_RADIUS = 2.0  # in posterior sds at the smallest size


def with_balls(study: xr.Dataset) -> xr.Dataset:
    """Add `radius` and `outside`. With no truth, the centre is the longest prefix's mean."""
    study = study.assign_coords(shrink=list(SHRINK))
    typical = study["sd"].mean("replicate")
    first = typical.notnull().argmax("n")  # the smallest size at which any fit counts
    start = FIRST_RADIUS * typical.isel(n=first, drop=True)
    growth = study["n"] / xr.DataArray(study["n"].values[first.values], dims="param")
    study["radius"] = (start * growth ** -study["shrink"]).transpose("n", "param", "shrink")
    centre = study["truth"].fillna(study["mean"].isel(n=-1, drop=True))
    distance = np.abs(study["quantiles"] - centre)
    study["outside"] = (distance > study["radius"]).where(distance >= 0).mean("level")
    return study
