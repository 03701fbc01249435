"""Cut a map of the line into monotone branches, and invert them.

The branches are found by walking along the domain. A step is taken when the slopes at its ends
agree with its secant, and halved when they do not. What no halving cures is a turning point, a
kink, a jump or the edge of where the map is defined, and ends a branch.
"""

import math

from dynzoo.filters.dynamics import (
    COLUMNS,
    VARIES,
    Row,
    observe,
    read_row,
    step_and_slope,
)
from dynzoo.filters.observation import data_range
from dynzoo.jit import Array, inline, routine

# A branch is a row of these. It runs from START to END, and START is its flatter end.
# CURVED is 1 if the map turns smoothly there, and REACH is 1 / (AT_END - AT_START).
START, END, AT_START, AT_END, CURVED, REACH = range(6)
BRANCH_FIELDS = 6
MAX_BRANCHES = 128

EPSILON = 2.3e-16
SECANT_TOLERANCE = 0.02  # a jump below this share of one step's rise goes unnoticed
PROBES = 32.0  # steps across the domain at the least accuracy
MAX_PROBES = 200_000  # gives up on maps that oscillate without end
MAX_GROWTHS = 200  # each can triple the domain
POLE_SLOPE = 1e6  # a branch that ends steeper than this runs off to infinity
NOISE_MARGIN = 12.0  # in taus

# Where the search looks: the domain's ends, one observed column, the range that holds its values
# with room to spare, and the number of steps to take across either.
type Domain = tuple[float, float, int, float, float, float]


@inline
def distance_from_data(x: float, row: Row, domain: Domain) -> tuple[float, float]:
    """How far the observed value of x lies above (+) or below (-) the data, and its slope."""
    _, _, column, lowest, highest, _ = domain
    means = observe((x,), row[0], row[1])
    mean = means[column]
    return mean - min(max(mean, lowest), highest), means[COLUMNS + column]


@inline
def is_regular(width: float, rise: float, slope: float, next_slope: float, slack: float) -> bool:
    if (slope > 0.0) != (next_slope > 0.0) or (slope < 0.0) != (next_slope < 0.0):
        return False
    expected = 0.5 * width * (slope + next_slope)
    return abs(rise - expected) <= SECANT_TOLERANCE * abs(expected) + slack


@inline
def longest_step(x: float, row: Row, domain: Domain) -> float:
    """Walk finely where the data are, and stride where a wide prior reaches far beyond them."""
    low, high, _, lowest, highest, probes = domain
    distance, slope = distance_from_data(x, row, domain)
    near_data = max((highest - lowest) / probes, 0.25 * abs(distance)) / abs(slope)
    return near_data if 0.0 < near_data < (high - low) / probes else (high - low) / probes


@routine
def find_branches(row: Row, domain: Domain, branches: Array) -> int:
    """Fill `branches` from left to right and count them; -1 if there are too many."""
    low, high = domain[0], domain[1]
    floor = 1e-3 * min(high - low, domain[4] - domain[3])
    count, x = 0, low
    value, slope = step_and_slope(x, row)
    start = (x, value, slope)
    width = longest_step(x, row, domain)
    for _ in range(MAX_PROBES):
        ahead = min(x + width, high)
        next_value, next_slope = step_and_slope(ahead, row)
        defined = abs(value) + abs(slope) < math.inf
        if defined == (abs(next_value) + abs(next_slope) < math.inf) and (
            not defined
            or is_regular(
                ahead - x, next_value - value, slope, next_slope, 1e-12 * (abs(value) + floor)
            )
        ):
            x, value, slope = ahead, next_value, next_slope
            width = min(2.0 * width, longest_step(x, row, domain))
            if x < high:
                continue
        elif width > 4.0 * EPSILON * (abs(x) + floor):
            width *= 0.5
            continue
        if defined and x > start[0]:
            if count == len(branches):
                return -1
            record_branch(branches[count], start, (x, value, slope))
            count += 1
        if ahead >= high:
            return count
        x, value, slope = start = (ahead, next_value, next_slope)
        width = longest_step(x, row, domain)
    return -1


@inline
def record_branch(
    branch: Array, left: tuple[float, float, float], right: tuple[float, float, float]
) -> None:
    start, end = (left, right) if abs(left[2]) <= abs(right[2]) else (right, left)
    branch[START], branch[AT_START] = start[0], start[1]
    branch[END], branch[AT_END] = end[0], end[1]
    branch[REACH] = 1.0 / (end[1] - start[1])
    branch[CURVED] = abs(start[2] * (end[0] - start[0]) * branch[REACH]) < 1e-6


@inline
def image(branch: Array) -> tuple[float, float]:
    return min(branch[AT_START], branch[AT_END]), max(branch[AT_START], branch[AT_END])


@inline
def part_within(branch: Array, low: float, high: float) -> tuple[float, float]:
    """The left and right ends of a branch inside [low, high]. They cross if it lies outside."""
    return max(min(branch[START], branch[END]), low), min(max(branch[START], branch[END]), high)


@inline
def is_rising(branch: Array) -> bool:
    return (branch[END] > branch[START]) == (branch[AT_END] > branch[AT_START])


@inline
def invert(branch: Array, target: float, row: Row) -> tuple[float, float]:
    """The x of this branch with T(x) = target, and T'(x).

    The first guess treats the branch as a parabola or a line, and so is exact for both.
    """
    share = (target - branch[AT_START]) * branch[REACH]
    if branch[CURVED]:
        share = math.sqrt(share)
    x = branch[START] + share * (branch[END] - branch[START])
    value, slope = step_and_slope(x, row)
    if abs(value - target) <= 8.0 * EPSILON * (abs(target) + abs(branch[AT_START])):
        return x, slope
    return polish(branch, target, row, x)


@routine
def polish(branch: Array, target: float, row: Row, x: float) -> tuple[float, float]:
    """Newton's method inside a bracket, with a bisection whenever it would leave or crawl."""
    near, far, last_move = branch[START], branch[END], math.inf
    slope = 0.0
    for _ in range(200):
        value, slope = step_and_slope(x, row)
        if abs(value - target) <= 4.0 * EPSILON * (abs(target) + abs(x * slope)):
            break
        if (value - target) * branch[REACH] > 0.0:
            far = x
        else:
            near = x
        moved = x - (value - target) / slope
        if not (min(near, far) < moved < max(near, far) and abs(moved - x) < 0.7 * last_move):
            moved = 0.5 * (near + far)
        if moved == x:
            break
        x, last_move = moved, abs(moved - x)
    return x, slope


@routine
def preimage(branch: Array, low: float, high: float, row: Row) -> tuple[float, float]:
    """The part of a branch that lands in [low, high], which must meet the branch's image."""
    start, end = branch[START], branch[END]
    if not low <= branch[AT_START] <= high:
        start = invert(branch, low if branch[AT_START] < low else high, row)[0]
    if not low <= branch[AT_END] <= high:
        end = invert(branch, low if branch[AT_END] < low else high, row)[0]
    return min(start, end), max(start, end)


@routine
def find_domain(
    theta: Array,
    y: Array,
    inputs: Array,
    first: tuple[float, float],
    tau: float,
    accuracy: int,
    branches: Array,
) -> tuple[Domain, int]:
    """Widen the range of the `first` state until it holds every orbit that could fit the data.

    A side is wide enough once the map does not cross it, or once it lies beyond the data and beyond
    every turning value. Also returns `find_branches` for the domain.
    """
    column, lowest, highest = data_range(theta, y)
    probes = PROBES * 2**accuracy
    domain = (first[0], first[1], column, lowest, highest, probes)
    k, growths = 0, 0
    while True:
        row = read_row(theta, y, inputs, k)
        count = find_branches(row, domain, branches)
        low = widen(-1.0, row, domain, branches[: max(count, 0)], tau)
        high = widen(1.0, row, domain, branches[: max(count, 0)], tau)
        if count < 0 or growths == MAX_GROWTHS:
            return domain, -1
        if low < domain[0] or high > domain[1]:
            domain, growths = (low, high, column, lowest, highest, probes), growths + 1
        elif VARIES and k + 2 < len(y):
            k += 1
        else:
            return domain, count


@routine
def widen(side: float, row: Row, domain: Domain, branches: Array, tau: float) -> float:
    """The new lower (side -1) or upper (side 1) end of the domain."""
    low, high = domain[0], domain[1]
    edge = high if side > 0.0 else low
    distance, slope = distance_from_data(edge, row, domain)
    beyond_data = not distance * slope * side <= 0.0
    overshoot = 0.0
    for i in range(len(branches)):
        for end in (START, END):
            x, value = branches[i, end], branches[i, end + AT_START]
            turning = low < x < high and abs(step_and_slope(x, row)[1]) < POLE_SLOPE
            if turning or not beyond_data:
                overshoot = max(overshoot, side * (value - edge) + NOISE_MARGIN * tau)
    if overshoot <= 8.0 * EPSILON * abs(edge):
        return edge
    # A wide prior on one side is no reason to stride far past the data on the other.
    past_data = max(domain[4] - domain[3], abs(distance)) / abs(slope)
    stride = past_data if 0.0 < past_data < high - low else high - low
    return edge + side * min(max(overshoot, 0.5 * stride), 2.0 * stride)
