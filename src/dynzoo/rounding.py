"""How finely a series was written down."""

import numpy as np

from dynzoo.jit import Array

# As a share of the largest value. Finer than this, float64 no longer resolves the parameters.
FLOOR = 1e-10
STRAY = 1e-12  # the same share, for bits that a sum or a product left behind the last digit
MAX_DIGITS, SINGLE_DIGITS = 11, 7
SAMPLE = 5000
FEWEST_LEVELS = 12  # with fewer distinct values, a common step may be chance
MAX_DIVISOR = 1000


def find_rounding(values: Array) -> float:
    """The unit of one column's last digit, or the step of the lattice that it lies on."""
    seen = np.unique(values[~np.isnan(values) & (values != 0)])
    if not len(seen):
        return 1.0
    largest = np.abs(seen).max()
    return max(_last_digit(seen[:: -(-len(seen) // SAMPLE)], largest), _lattice_step(seen, largest))


def _last_digit(seen: Array, largest: float) -> float:
    """With significant digits, that of the largest value."""
    singles = seen.astype(np.float32)
    # Single precision has an error of its own, and hides the decimals that were typed.
    is_single = bool((singles == seen).all() and np.any(seen % 1))
    texts = [
        np.format_float_scientific(np.float32(x) if is_single else x).split("e")
        for x in np.abs(seen)
    ]
    digits = np.array([len(mantissa) - 1 for mantissa, _ in texts])
    last_places = np.array([int(exponent) for _, exponent in texts]) - digits + 1
    if digits.max() > MAX_DIGITS:
        places = range(int(np.log10(largest)) + 1, int(np.log10(largest * FLOOR)), -1)
        fits = (p for p in places if np.abs(np.round(seen, -p) - seen).max() <= STRAY * largest)
        return float(10.0 ** next(fits, np.log10(largest * FLOOR)))
    is_single |= digits.max() > SINGLE_DIGITS and (singles.astype(str).astype(float) == seen).all()
    place = last_places.min()
    if np.mean(digits == digits.max()) > np.mean(last_places == place):
        place = np.floor(np.log10(largest)) - digits.max() + 1
    error = 2 * np.spacing(np.float32(largest)).item() if is_single and np.any(seen % 1) else 0.0
    return float(10.0**place + error)


def _lattice_step(levels: Array, largest: float) -> float:
    """As an instrument's counts have, or digits that were converted to other units. Or else 0."""
    gaps = np.diff(levels)
    gaps = np.sort(gaps[gaps > FLOOR * largest])[:SAMPLE]
    if len(gaps) < FEWEST_LEVELS:
        return 0.0
    steps = gaps[0] / np.arange(1, MAX_DIVISOR + 1)
    counts = gaps / steps[:, None]
    fits = np.abs(counts - np.rint(counts)).max(axis=1) < 1e-3
    return float(steps[fits.argmax()]) if fits.any() else 0.0
