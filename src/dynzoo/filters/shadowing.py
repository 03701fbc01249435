"""A deterministic system with several states, by way of the orbits that shadow the data.

A map takes the mixture filter, since its folds make many orbits compete; see `foresight`. For a
flow that filter is too forgetful: its small errors along the flow never die out, and add up to a
drift in time. But a long series pins an orbit so tightly that Laplace's approximation around it is
nearly exact. So the filters only find the orbits, and each is polished by the iterated smoother.
"""

import math
from dataclasses import replace

import numpy as np

from dynzoo.filters import foresight
from dynzoo.filters.dynamics import COLUMNS, STATES, tau_index
from dynzoo.filters.laplace import climb
from dynzoo.filters.mixture import MIXTURE, draw_path
from dynzoo.filters.mixture import terms as mixture_terms
from dynzoo.filters.mixture_pass import forward, tolerances
from dynzoo.filters.moments import follow
from dynzoo.filters.motion import TOLERANCE
from dynzoo.filters.observation import log_peaks, solver_tolerance
from dynzoo.filters.passes import likelihood, terms
from dynzoo.jit import Array, allocating, routine

SHORT = 20  # rows up to which the first state is too loose for Laplace, and the drift is small
ITERATIONS, SETTLED = 12, 1e-4  # at accuracy 0
LONG, SLACK = 200, 0.02  # beyond these rows, a path is found with this share of a move as noise
# The squares of a path's errors add up to a drift in time, which costs the smoother iterations. So
# for each such factor in the rows, the noise falls by as much in one more sweep of a loose solver.
COOLING = 4.0
VERY_LONG = 3000  # rows beyond which a drawn path drifts enough for such a sweep to pay
CALM = 0.005  # its noise in the filter's standard deviations: below the floor that the draw had
SAME_ORBIT = 0.1  # in the filter's standard deviations
NEAR_ORBIT = 0.05  # a mean squared step that ends well within SAME_ORBIT of its orbit
POOR = 3.0  # nats lost for each value, beyond which an orbit may be the wrong one
# If none is found, the filter's value less this lets a sampler still climb. It grows with the
# accuracy, so that draws which rest on it fail their check.
NO_ORBIT = 10.0


@routine
def is_among(path: Array, found: Array, spreads: Array) -> bool:
    for other in found:
        same = True
        for j in range(len(path)):
            same &= (path[j] - other[j]) ** 2 <= SAME_ORBIT**2 * spreads[
                j // STATES, j % STATES
            ] + (1e-6 * path[j]) ** 2
        if same:
            return True
    return False


@allocating
def track(theta: Array, y: Array, inputs: Array, table: Array, path: Array) -> float:
    """Write a path near the data. Over many rows, only some noise keeps a single Gaussian on it."""
    none, noisy = path[:0], theta.copy()
    value = follow(theta, y[:LONG], inputs[:LONG], table, -1, True, none, path)
    if len(y) <= LONG:
        return value
    gap = inputs[LONG, 0] / LONG
    for i in range(STATES):
        moves = 0.0
        for k in range(1, LONG):
            moves += (path[k * STATES + i] - path[(k - 1) * STATES + i]) ** 2 / LONG
        noisy[tau_index(i)] = SLACK * math.sqrt(moves / gap)
    value = follow(noisy, y, inputs, table, -1, True, none, path)
    if not value > -math.inf:
        return value
    climb(noisy, y, inputs, table, TOLERANCE, 2, 0.0, path)
    for _ in range(int(math.log(len(y) / LONG) / math.log(COOLING))):
        for i in range(STATES):
            noisy[tau_index(i)] /= COOLING
        climb(noisy, y, inputs, table, TOLERANCE, 1, 0.0, path)
    return value


@allocating
def calm(theta: Array, y: Array, inputs: Array, table: Array, spreads: Array, path: Array) -> None:
    """Take the scatter out of a drawn path, by a sweep of a loose solver under a little noise."""
    noisy = theta.copy()
    for i in range(STATES):
        total = 0.0
        for k in range(len(y)):
            total += spreads[k, i]
        noisy[tau_index(i)] = CALM * math.sqrt(total / inputs[len(y) - 1, 0])
    climb(noisy, y, inputs, table, TOLERANCE, 1, 0.0, path)


@allocating
def one_pass(
    theta: Array,
    y: Array,
    inputs: Array,
    table: Array,
    accuracy: int,
    depth: float,
    gradient: Array,
    orbit: Array,
) -> tuple[float, float]:
    """Start from the unscented filter's path, then the mixture's. At accuracy 0 one may do."""
    if len(y) <= SHORT and accuracy > 0:
        return mixture_terms(theta, y, inputs, table, accuracy, 0, orbit[:0]), 0.0
    draws, count, total = max(2 * accuracy, 1), 0, -math.inf
    paths, spreads = np.empty((1 + draws, len(y) * STATES)), np.empty((len(y), STATES))
    tol, starts = tolerances(theta, y, len(y), 0), np.zeros(len(y) + 1, dtype=np.int64)
    rough, history = track(theta, y, inputs, table, paths[0]), paths[:0]
    # The solver's errors add up along an orbit, but matter only once it is known to be new.
    loose = solver_tolerance(theta, y, TOLERANCE, accuracy)
    tight = solver_tolerance(theta, y, TOLERANCE * min(LONG / len(y), 1.0), accuracy)
    limit, settled = ITERATIONS * (1 + accuracy), SETTLED * 0.03**accuracy
    for attempt in range(1 + draws):
        path = paths[count]
        if attempt == 1:
            if accuracy == 0 and count and total > log_peaks(theta, y) - POOR * len(y) * COLUMNS:
                break
            np.random.seed(0)
            none = orbit[:0]
            rough, history = forward(theta, y, inputs, table, tol, none, none, starts, spreads)
        if not rough > -math.inf:
            continue
        if attempt:
            draw_path(theta, inputs, tol, history, starts, spreads, path)
            if len(y) > VERY_LONG:
                calm(theta, y, inputs, table, spreads, path)
            _, near = climb(theta, y, inputs, table, loose, limit, NEAR_ORBIT, path)
            if not near or is_among(path, paths[:count], spreads):
                continue
        value, converged = climb(theta, y, inputs, table, tight, limit, settled, path)
        if converged and not is_among(path, paths[:count], spreads):
            total, count = np.logaddexp(total, value), count + 1
    return (total if count else rough - NO_ORBIT * (1 + accuracy)), 0.0


OF_MAPS = replace(
    MIXTURE,
    name="shadowing",
    likelihood=foresight.likelihood,
    terms=foresight.terms,
    deterministic=True,
)
OF_FLOWS = replace(OF_MAPS, likelihood=likelihood, terms=terms, one_pass=one_pass, drift=0.0)
