"""Push a Gaussian through a step, or through the first state's quantiles, to second order.

The function is evaluated on a few points along and between the axes of the belief. What its slopes
do not explain is added to the covariance, so an error always makes a belief wider, never narrower.
"""

import math

from dynzoo.filters.belief import (
    MEAN,
    SQUARE,
    WEIGHT,
    add_outer,
    cholesky,
    cov_at,
    invert_diagonal,
    whiten,
)
from dynzoo.filters.dynamics import STATES, Leg
from dynzoo.filters.first_state import first_value
from dynzoo.filters.motion import move, noise_sd
from dynzoo.filters.solver import SOLUTION
from dynzoo.jit import Array, blank, inline, stack_zeros

# The lanes: the mean; REACH standard deviations to both sides on each axis; then the sum of each
# two axes, with a single axis in place of each double.
DESIGN = blank("DESIGN")
REACH = math.sqrt(3.0)  # matches a Gaussian's fourth moment


@inline
def pair_lane(j: int, k: int) -> int:
    return 1 + 2 * STATES + j * (j + 1) // 2 + k


@inline
def lay_points(belief: Array, count: int, root: Array, lanes: Array) -> None:
    """Fill `count` lanes: all of DESIGN, or only those on the axes. `root` receives the axes."""
    cholesky(belief[cov_at(0, 0) :], root)
    for i in range(STATES):
        mean = lanes[i * count] = belief[MEAN + i]
        for j in range(STATES):
            along = root[i * STATES + j]
            lanes[i * count + 1 + 2 * j] = mean + REACH * along
            lanes[i * count + 2 + 2 * j] = mean - REACH * along
            for k in range((j + 1) * (count == DESIGN)):
                lanes[i * count + pair_lane(j, k)] = mean + along + (k < j) * root[i * STATES + k]


@inline
def push(work: Array, count: int, leg: Leg, table: Array, is_first: bool, tolerance: float) -> bool:
    """Take the lanes into the first row, or over a leg. False if a flow is too stiff."""
    if not is_first:
        return move(work, count, leg, tolerance)
    lanes = work[SOLUTION]
    for i in range(STATES):
        for j in range(count):
            lanes[i * count + j] = first_value(leg[0], table, i, lanes[i * count + j])[0]
    return True


@inline
def gather(
    lanes: Array, count: int, leg: Leg, is_first: bool, slopes: Array, belief: Array
) -> None:
    """The mean to second order, and the covariance from the slopes and the noise alone."""
    for i in range(STATES):
        centre, mean = lanes[i * count], 0.0
        for j in range(STATES):
            up, down = lanes[i * count + 1 + 2 * j], lanes[i * count + 2 + 2 * j]
            slopes[i * STATES + j] = (up - down) * (0.5 / REACH)
            mean += (up - centre) + (down - centre)
        belief[MEAN + i] = centre + mean * (0.5 / REACH**2)
        for j in range(i + 1):
            total = noise_sd(leg, i) ** 2 if i == j and not is_first else 0.0
            for k in range(STATES):
                total += slopes[i * STATES + k] * slopes[j * STATES + k]
            belief[cov_at(i, j)] = belief[cov_at(j, i)] = total


@inline
def bend_of(lanes: Array, count: int, j: int, out: Array) -> None:
    """The second derivative along axis j. Half its square is the variance that it adds."""
    for i in range(STATES):
        centre = lanes[i * count]
        rises = (lanes[i * count + 1 + 2 * j] - centre) + (lanes[i * count + 2 + 2 * j] - centre)
        out[i] = rises * (1.0 / REACH**2)


@inline
def expand(
    parent: Array,
    root: Array,
    lanes: Array,
    leg: Leg,
    is_first: bool,
    allowed: float,
    floor: Array,
    slopes: Array,
    child: Array,
    blame: Array,
) -> float:
    """Write the `child` from the pushed lanes, and the parent's axis that is most to `blame`.

    Returns the squared size of what is not linear, in units of `allowed` times the child's own
    spread, or of the `floor` where the child is thinner than that.
    """
    metric, errors = stack_zeros(SQUARE), stack_zeros(STATES)
    bend, rest, cov = stack_zeros(STATES), stack_zeros(STATES), child[cov_at(0, 0) :]
    gather(lanes, DESIGN, leg, is_first, slopes, child)
    child[WEIGHT] = parent[WEIGHT]
    wanted = stack_zeros(SQUARE)
    for i in range(STATES):
        for j in range(STATES):
            wanted[i * STATES + j] = allowed**2 * cov[i * STATES + j]
        wanted[i * STATES + i] += floor[i] + (1e-12 * child[MEAN + i]) ** 2
    cholesky(wanted, metric)
    invert_diagonal(metric)
    for j in range(STATES):
        bend_of(lanes, DESIGN, j, bend)
        for i in range(STATES):
            rise = lanes[i * DESIGN + pair_lane(j, j)] - lanes[i * DESIGN]
            rest[i] = rise - slopes[i * STATES + j] - 0.5 * bend[i]
        # A cubic term leaves twice its coefficient here, and has six times its square as variance.
        add_outer(cov, bend, 0.5)
        add_outer(cov, rest, 1.5)
        errors[j] += 0.5 * whiten(metric, bend) + 1.5 * whiten(metric, rest)
        for k in range(j):
            for i in range(STATES):
                own = lanes[i * DESIGN :]
                rest[i] = (
                    own[pair_lane(j, k)] - own[pair_lane(j, j)] - own[pair_lane(k, k)] + own[0]
                )
            add_outer(cov, rest, 1.0)
            shared = 0.5 * whiten(metric, rest)
            errors[j], errors[k] = errors[j] + shared, errors[k] + shared
    total, worst = 0.0, 0
    for j in range(STATES):
        total += errors[j]
        worst = j if errors[j] > errors[worst] else worst
    for i in range(STATES):
        blame[i] = root[i * STATES + worst]
    return total
