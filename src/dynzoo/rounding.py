"""How finely a series was written down."""

import numpy as np

from dynzoo.jit import Array

# As a share of the largest value. Finer than this, float64 no longer resolves the parameters.
FLOOR = 1e-10
MAX_DIGITS = 11
SAMPLE = 5000


def find_rounding(values: Array) -> float:
    """The unit of one column's last digit. With significant digits, that of its largest value."""
    seen = values[~np.isnan(values) & (values != 0)]
    if not len(seen):
        return 1.0
    largest = np.abs(seen).max()
    seen = seen[:: -(-len(seen) // SAMPLE)]
    # Single precision has an error of its own, and hides the decimals that were typed.
    single = bool((seen.astype(np.float32) == seen).all())
    texts = [
        np.format_float_scientific(np.float32(value) if single else value).split("e")
        for value in np.abs(seen)
    ]
    digits = np.array([len(mantissa) - 1 for mantissa, _ in texts])
    last_places = np.array([int(exponent) for _, exponent in texts]) - digits + 1
    if digits.max() > MAX_DIGITS:  # a sum or a product left stray bits behind the decimals
        places = range(int(np.log10(largest)) + 1, int(np.log10(largest * FLOOR)), -1)
        fits = (p for p in places if np.allclose(np.round(seen, -p), seen, 1e-14, 0))
        return 10.0 ** next(fits, np.log10(largest * FLOOR))
    place = last_places.min()
    if np.mean(digits == digits.max()) > np.mean(last_places == place):
        place = np.floor(np.log10(largest)) - digits.max() + 1
    return float(10.0**place + 2 * single * np.spacing(np.float32(largest)).item())
