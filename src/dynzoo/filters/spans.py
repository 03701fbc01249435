"""Where the grid filter must place nodes at one row, and how closely.

A *run* is a stretch of evenly spaced nodes. The next row's runs, blurred by the dynamical noise and
pulled back through the map, give *spans*. Those are trimmed to where the row's data allow a state.
"""

import math

from dynzoo.filters.branches import CURVED, END, START, image, is_rising, preimage
from dynzoo.filters.dynamics import Row, step_and_slope
from dynzoo.filters.first_state import log_density, segment_of
from dynzoo.filters.observation import BOUNDED, log_fit, sharpness
from dynzoo.jit import Array, inline, routine

# A run is a row of these: its first node, the spacing, its place among all nodes, its size, the log
# of its heaviest node, and exp(-(SPACING / noise)^2), which steps a Gaussian from node to node.
ORIGIN, SPACING, OFFSET, SIZE, LOG_MASS, DECAY = range(6)
# A span is a row of these. CUT is 1 if it ends at a kink or a jump, where b need not vanish. SLOPE,
# BEND and SHARPNESS are the largest |T'|, |T''| and information of the data on it. TILT and
# LOG_PRIOR give the first state's prior there, as a line from LOW. IMAGE is how far the
# map moves over the span.
LOW, HIGH, CUT, SLOPE, BEND, SHARPNESS, LOG_PRIOR, TILT, IMAGE = range(9)
RUN_FIELDS, SPAN_FIELDS = 6, 9

MAX_TRIMS = 12


@inline
def last_node(run: Array) -> float:
    return run[ORIGIN] + (run[SIZE] - 1.0) * run[SPACING]


@routine
def trim(low: float, high: float, row: Row, depth: float) -> tuple[float, float]:
    """Move each end inwards for as long as g stays more than `depth` nats below its peak."""
    allowed = math.sqrt(2.0 * max(depth, 0.0))
    for _ in range(MAX_TRIMS):
        # In sigmas, the misfit changes no faster than the root of the sharpness.
        excess_low = math.sqrt(-2.0 * log_fit((low,), row)) - allowed
        excess_high = math.sqrt(-2.0 * log_fit((high,), row)) - allowed
        if not max(excess_low, excess_high) > 0.5:
            break
        middle = sharpness(0.5 * (low + high), row, True)
        rate = math.sqrt(max(sharpness(low, row, True), middle, sharpness(high, row, True)))
        if 0.0 < excess_low < math.inf:
            low += excess_low / rate
        if 0.0 < excess_high < math.inf:
            high -= excess_high / rate
        if not low < high:
            break
    return low, high


@routine
def find_spans(
    runs: Array,
    branches: Array,
    row: Row,
    bounds: tuple[float, float],
    noise: float,
    depth: float,
    spans: Array,
) -> int:
    """Fill `spans` from left to right and count them; -1 if there are too many."""
    count = 0
    for b in range(len(branches)):
        branch = branches[b]
        lowest, highest = image(branch)
        rising = is_rising(branch)
        smooth = branch[START] if branch[CURVED] else math.nan
        left = min(branch[START], branch[END])
        right = max(branch[START], branch[END])
        # Spans join across a smooth turning point, but not across a kink or a jump.
        first_joinable = 0 if left == smooth else count
        for position in range(len(runs)):
            run = runs[position if rising else len(runs) - 1 - position]
            room = max(depth + run[LOG_MASS], 0.0)
            reach = noise * math.sqrt(2.0 * room)
            low, high = run[ORIGIN] - reach, last_node(run) + reach
            if high < lowest or low > highest:
                continue
            low, high = preimage(branch, low, high, row)
            low, high = max(low, bounds[0]), min(high, bounds[1])
            if low < high:
                low, high = trim(low, high, row, room)
            if not low < high:
                continue
            cut = (low == left and left != smooth) or (high == right and right != smooth)
            cut |= BOUNDED and (low == bounds[0] or high == bounds[1])
            while count > first_joinable and low - spans[count - 1, HIGH] < 1e-3 * noise:
                count -= 1
                low, high = min(low, spans[count, LOW]), max(high, spans[count, HIGH])
                cut |= spans[count, CUT] > 0.0
            if count == len(spans):
                return -1
            spans[count, LOW], spans[count, HIGH], spans[count, CUT] = low, high, cut
            count += 1
    return count


@routine
def survey(span: Array, row: Row, noise: float) -> None:
    """Measure what sets the spacing on a span, just inside its ends and between them."""
    length = span[HIGH] - span[LOW]
    probes = 3 if length < 32.0 * noise else 9
    span[SLOPE] = span[BEND] = span[SHARPNESS] = span[LOG_PRIOR] = span[TILT] = 0.0
    span[IMAGE] = before = 0.0
    for i in range(probes):
        x = span[LOW] + length * (0.05 + 0.9 * i / (probes - 1))
        slope = step_and_slope(x, row)[1]
        if abs(slope) < math.inf:
            span[SLOPE] = max(span[SLOPE], abs(slope))
            span[IMAGE] += abs(slope) * length / probes
            if i:
                span[BEND] = max(span[BEND], abs(slope - before) * (probes - 1) / length)
            before = slope
        span[SHARPNESS] = max(span[SHARPNESS], sharpness(x, row, True))


@routine
def place_spans(
    runs: Array,
    branches: Array,
    row: Row,
    bounds: tuple[float, float],
    noise: float,
    depth: float,
    spans: Array,
) -> int:
    """A row's spans: from the next row's `runs`, unless there are none or `bounds` is a point."""
    if len(runs) and bounds[0] < bounds[1]:
        count = find_spans(runs, branches, row, bounds, noise, depth, spans)
    else:
        low, high = trim(bounds[0], bounds[1], row, depth) if bounds[0] < bounds[1] else bounds
        spans[0, LOW], spans[0, HIGH], spans[0, CUT] = low, high, BOUNDED
        count = int(low <= high)
    for i in range(count):
        survey(spans[i], row, noise)
        if len(runs) == 0:
            spans[i, SLOPE] = spans[i, BEND] = spans[i, IMAGE] = 0.0
    return count


@routine
def cut_at_knots(spans: Array, table: Array, pieces: Array) -> int:
    """Split the first row's spans at the knots of the prior, and drop what it rules out."""
    count = 0
    for i in range(len(spans)):
        low, high = max(spans[i, LOW], table[0, 0]), min(spans[i, HIGH], table[len(table) - 1, 0])
        segment = segment_of(table, low)
        while low < high:
            piece, end = pieces[count], min(table[segment + 1, 0], high)
            for field in range(SPAN_FIELDS):
                piece[field] = spans[i, field]
            piece[LOW], piece[HIGH], piece[CUT] = low, end, 1.0
            piece[IMAGE] *= (end - low) / (spans[i, HIGH] - spans[i, LOW])
            piece[LOG_PRIOR] = log_density(table, segment, low)
            piece[TILT] = (log_density(table, segment, end) - piece[LOG_PRIOR]) / (end - low)
            count, low, segment = count + 1, end, segment + 1
    return count
