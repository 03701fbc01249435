"""The bootstrap particle filter, whose likelihood is unbiased for any noise and any family.

A state that is seen without noise is not drawn but set, and weighs the particle by its density.
"""

import math

import numpy as np

from dynzoo.filters.cloud import cloud_size, drift, jolt, scatter
from dynzoo.filters.contract import Method
from dynzoo.filters.dynamics import STATES, Leg, Row, read_leg, read_row
from dynzoo.filters.generation import continue_states, replicate, simulate
from dynzoo.filters.motion import TOLERANCE, noise_density, noise_sd, workspace
from dynzoo.filters.numbers import gumbel
from dynzoo.filters.observation import log_fit, row_peak, rows_in_use, solver_tolerance
from dynzoo.filters.transitions import first_row_density, is_exact, pin
from dynzoo.jit import Array, Indices, allocating, as_tuple, inline, routine, stack_zeros

PARTICLES = 250  # at accuracy 0


@inline
def seed_for(theta: Array, seed: int) -> int:
    """Every theta gets numbers of its own, as a sampler on estimated likelihoods needs."""
    seed = max(seed, 0)
    for value in theta:
        seed = (31 * seed + int(math.frexp(value)[0] * 2.0**53)) % 4294967291
    return seed


@routine
def weigh(cloud: Array, row: Row, weights: Array) -> None:
    state = stack_zeros(STATES)
    for j in range(np.uint64(len(weights))):
        for i in range(STATES):
            state[i] = cloud[i, j]
        weights[j] = log_fit(as_tuple(state, STATES), row)


@routine
def accumulate(weights: Array) -> float:
    """Turn log weights into cumulative shares. Returns the log of their mean."""
    best, total = -math.inf, 0.0
    for weight in weights:
        best = weight if weight > best else best
    if best == -math.inf:
        return best
    for j in range(np.uint64(len(weights))):
        total += math.exp(weights[j] - best)
        weights[j] = total
    return best + math.log(total / len(weights))


@routine
def resample(cloud: Array, sums: Array, parents: Indices, out: Array) -> None:
    """Systematic resampling without a branch: mark where each parent's children begin."""
    count = np.uint64(len(sums))
    scale, shift = len(sums) / sums[len(sums) - 1], np.random.random()
    for j in range(count):
        parents[j] = 0
    for j in range(np.uint64(1), count):
        parents[np.uint64(sums[j - np.uint64(1)] * scale + shift)] = j
    latest = 0
    for j in range(count):
        latest = max(latest, parents[j])
        for i in range(STATES):
            out[i, j] = cloud[i, np.uint64(latest)]


@allocating
def run(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, terms: Array, history: Array
) -> float:
    """The log-likelihood. Unless empty, `terms` and each row's resampled cloud are written."""
    count, total = cloud_size(PARTICLES, accuracy), 0.0
    cloud, spare = np.empty((STATES, count)), np.empty((STATES, count))
    numbers, weights = np.zeros((STATES + 1, count)), np.empty(count)
    work, parents = workspace(count), np.empty(count + 2, dtype=np.int64)
    tolerance = solver_tolerance(theta, y, TOLERANCE, 1)
    for k in range(len(y)):
        leg, row, gain = read_leg(theta, inputs, k - 1), read_row(theta, y, inputs, k), 0.0
        if k == 0:
            scatter(cloud, leg, table)
        elif not drift(cloud, leg, tolerance, work):
            return math.nan
        if is_exact(row):
            gain = first_row_density(row, table) if k == 0 else 0.0
            pin(cloud, leg, row, k == 0, weights)
        else:
            if k:
                jolt(cloud, leg, numbers)
            gain = row_peak(row)
            weigh(cloud, row, weights)
        gain += accumulate(weights)
        if not gain > -math.inf:
            return -math.inf
        resample(cloud, weights, parents, spare)
        cloud, spare, total = spare, cloud, total + gain
        if len(terms):
            terms[k] = gain
        for i in range(STATES * (len(history) > 0)):
            for j in range(count):
                history[k * STATES + i, j] = cloud[i, j]
    return total


@allocating
def terms(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    np.random.seed(seed_for(theta, seed))
    return run(theta, y[: rows_in_use(y)], inputs, table, accuracy, out, table[:0])


@allocating
def likelihood(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    return terms(theta, y, inputs, table, accuracy, seed, out[:0])


@routine
def choose_before(moved: Array, leg: Leg, after: Array) -> int:
    """Draw the particle that led to the state `after`, given where each one moved."""
    residuals, every = stack_zeros(STATES), stack_zeros(STATES)
    best, chosen = -math.inf, -1
    for j in range(moved.shape[1]):
        reached = True
        for i in range(STATES):
            residuals[i], every[i] = after[i] - moved[i, j], 1.0
            reached &= noise_sd(leg, i) > 0.0 or abs(residuals[i]) <= 1e-7 * abs(after[i])
        score = noise_density(residuals, leg, every) if reached else -math.inf
        if score + 20.0 > best:
            score += gumbel()
            best, chosen = (score, j) if score > best else (best, chosen)
    return chosen


@allocating
def draw(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    """Sample backwards through the filter's clouds."""
    np.random.seed(seed)
    rows, count = rows_in_use(y), cloud_size(PARTICLES, accuracy)
    history, moved = np.empty((rows * STATES, count)), np.empty((STATES, count))
    total = run(theta, y[:rows], inputs, table, accuracy, out[:0], history)
    if not total > -math.inf:
        return total
    chosen, work = np.random.randint(count), workspace(count)
    for k in range(rows - 1, -1, -1):
        if k < rows - 1:
            for i in range(STATES):
                for j in range(count):
                    moved[i, j] = history[k * STATES + i, j]
            leg = read_leg(theta, inputs, k)
            drift(moved, leg, solver_tolerance(theta, y, TOLERANCE, 1), work)
            chosen = choose_before(moved, leg, out[(k + 1) * STATES :])
        if chosen < 0:
            return math.nan
        for i in range(STATES):
            out[k * STATES + i] = history[k * STATES + i, chosen]
    continue_states(theta, inputs, rows, out)
    return total


PARTICLE = Method(
    "particle",
    likelihood,
    terms,
    draw,
    simulate,
    replicate=replicate,
    exact=False,
    differentiable=False,
    random=True,
    first_state="quantiles",
)
