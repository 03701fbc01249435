"""Data that come without a system to say how many columns they have."""

from typing import Any

import numpy as np
import xarray as xr

from dynzoo.series import Series, as_series


def as_table(y: Any) -> Series:
    """`as_series` for any number of columns."""
    if isinstance(y, xr.DataArray) and "time" in y.dims:
        y = y.transpose("time", ...)
    columns = np.shape(y)[1] if not isinstance(y, xr.Dataset) and np.ndim(y) == 2 else 1
    return as_series(y, [None] * columns)
