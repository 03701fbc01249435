"""The mixture filter for a map without dynamical noise, finer only where later rows will tell.

What the filter does not resolve acts like dynamical noise. The contraction soon wipes most of that
out, but before a tangency the unstable direction contracts too, and a tiny error can cost a nat
some dozens of rows later. Such rows are rare, and cannot be told from the past. So a coarse pass
draws a few paths, and the Kalman smoother along them says what noise would cost at each row. The
pass that counts sets its floor by that, so a row costs the same however long the series is.
"""

import math

import numpy as np

from dynzoo.filters.belief import SQUARE, add_outer, cov_at
from dynzoo.filters.dynamics import COLUMNS, FLOW, STATES
from dynzoo.filters.laplace import lay_sites
from dynzoo.filters.mixture import draw_path
from dynzoo.filters.mixture import terms as mixture_terms
from dynzoo.filters.mixture_pass import Tolerances, forward, tolerances
from dynzoo.filters.observation import BOUNDED, rows_in_use
from dynzoo.filters.smoother import Tape, blank_tape, filter_sites, linearise_along
from dynzoo.jit import Array, allocating, inline, routine, stack_zeros

# Rows up to which a single pass is about as cheap. It blurs the likelihood's cliffs, which makes a
# fit several times faster, so accuracy 0 takes it at any length.
PLAIN = 700
COARSE = 100  # the coarse pass has the tolerances of so many rows, which still find the tangencies
PATHS = 2  # and as many more for each level: one may pass far from a tangency that another grazes
FLOOR = 0.03  # in a row whose errors are soon forgotten, before the accuracy tightens it
BUDGET = 50  # components in such a row, likewise: several times what a good fit takes
LIGHT = 4.0  # times the usual weight of a tail, whose detail matters less than a fold's
# Beyond a sensitivity of 1 the floor falls by this power of it. At 1/2 each row would lose alike,
# but the paths of a coarse pass understate the closest tangencies.
POWER = 0.75
FINEST = 1e-4  # of the floor. A tenth of this gained nothing on 10,000 rows of Hénon's map
# Where no orbit passes a tangency, a fine pass can lose the data for hundreds of rows. So the value
# is at most this many nats below the coarse pass's, and as many more for each level of accuracy.
LOST = 15.0


@inline
def pull_back(information: Array, matrix: Array) -> None:
    """Replace a flat square N by M' N M."""
    product = stack_zeros(SQUARE)
    for i in range(STATES):
        for j in range(STATES):
            for k in range(STATES):
                product[i * STATES + j] += information[i * STATES + k] * matrix[k * STATES + j]
    for i in range(STATES):
        for j in range(STATES):
            total = 0.0
            for k in range(STATES):
                total += matrix[k * STATES + i] * product[k * STATES + j]
            information[i * STATES + j] = total


@inline
def add_site(information: Array, site: Array, gain: Array) -> None:
    """N <- (I - K H)' N (I - K H) + H' H / S, for a site H with gain K and variance S."""
    kept, unexplained = stack_zeros(SQUARE), 1.0
    for i in range(STATES):
        unexplained -= site[i] * gain[i]
        for j in range(STATES):
            kept[i * STATES + j] = (i == j) - gain[i] * site[j]
    pull_back(information, kept)
    add_outer(information, site, site[STATES + 1] * unexplained)


@routine
def raise_sensitivities(tape: Tape, spreads: Array, sensitivities: Array) -> None:
    """Raise each row's to tr(N Q), where Q holds the filter's variances, if that is more.

    N is the variance of the smoother's pull at the next row, in Bryson and Frazier's form. Noise of
    the covariance Q in that leg changes the log-likelihood by about tr(N Q) / 2.
    """
    information = stack_zeros(SQUARE)
    for k in range(len(spreads) - 1, -1, -1):
        total = 0.0
        for i in range(STATES):
            total += information[i * STATES + i] * spreads[k, i]
        pull_back(information, tape.jacobians[k])
        for row in range(max(k - 1, 0), k + 1):
            if total > sensitivities[row]:
                sensitivities[row] = total
        for column in range(COLUMNS - 1, -1, -1):
            add_site(information, tape.sites[k, column], tape.gains[k, column])


@allocating
def look_ahead(
    theta: Array, y: Array, inputs: Array, table: Array, paths: int, out: Array
) -> tuple[float, Array]:
    """The coarse pass's value and, if it is finite, each row's share of the floor.

    Unless it is empty, `out` receives that pass's terms.
    """
    rows, tol = len(y), tolerances(theta, y, COARSE, 0)
    starts, spreads = np.zeros(rows + 1, dtype=np.int64), np.empty((rows, STATES))
    shares, path = np.ones(rows), np.empty(rows * STATES)
    total, history = forward(theta, y, inputs, table, tol, path[:0], out, starts, spreads)
    if not total > -math.inf:
        return total, shares
    tape, sensitivities = blank_tape(rows, COLUMNS), np.ones(rows)
    for i in range(STATES):
        tape.beliefs[0, cov_at(i, i)] = spreads[0, i]
    np.random.seed(0)
    for _ in range(paths):
        draw_path(theta, inputs, tol, history, starts, spreads, path)
        linearise_along(theta, inputs, path, tol.solver, tape)
        lay_sites(theta, y, inputs, path, tape.sites)
        filter_sites(theta, inputs, tape)
        raise_sensitivities(tape, spreads, sensitivities)
    for k in range(rows):
        shares[k] = max(sensitivities[k] ** -POWER, FINEST)
    return total, shares


@routine
def easy_tolerances(theta: Array, y: Array, accuracy: int) -> Tolerances:
    """Those of a row with no tangency ahead."""
    tol = tolerances(theta, y, COARSE, accuracy)
    floor, light = FLOOR * 0.3**accuracy, tol.light * LIGHT
    return Tolerances(accuracy, tol.bend, floor, tol.alike, light, BUDGET * 3**accuracy, tol.solver)


@routine
def charge_worst_row(coarse: Array, loss: float, fine: Array) -> None:
    """Replace the fine terms by the coarse ones, less `loss` where they fell furthest short."""
    worst, shortfall = 0, 0.0
    for k in range(len(fine)):
        if coarse[k] - fine[k] > shortfall:
            worst, shortfall = k, coarse[k] - fine[k]
    for k in range(len(fine)):
        fine[k] = coarse[k] - loss * (k == worst)


@allocating
def terms(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    seen, coarse = y[: rows_in_use(y)], np.zeros(len(out))
    # Hard edges make an error tell at any row, and a flow's errors are never forgotten.
    if BOUNDED or FLOW or accuracy == 0 or len(seen) <= PLAIN:
        return mixture_terms(theta, y, inputs, table, accuracy, seed, out)
    rough, shares = look_ahead(theta, seen, inputs, table, PATHS * (1 + accuracy), coarse)
    if not rough > -math.inf:
        return mixture_terms(theta, y, inputs, table, accuracy, seed, out)
    tol, none = easy_tolerances(theta, seen, accuracy), np.empty(0, dtype=np.int64)
    total = forward(theta, seen, inputs, table, tol, shares, out, none, table[:0])[0]
    loss = LOST * (1 + accuracy)
    if total >= rough - loss:
        return total
    charge_worst_row(coarse, loss, out)
    return rough - loss


@allocating
def likelihood(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    return terms(theta, y, inputs, table, accuracy, seed, out[:0])
