"""The exact likelihood of a hidden Markov chain by the forward algorithm, and all that follows.

The filtered chances are kept both plain and as logarithms. The plain ones do nearly all the work.
Where a transition is 0, though, a regime whose chance has underflowed may be the only one that can
explain later rows, and there the logarithms take over.

One pass back gives each regime's chance given all the data. The gradient is the expectation, under
those chances, of the gradient with the regimes known. A transition of exactly 0 is taken as part
of the chain's structure, and its gradient as 0.
"""

import math
from typing import NamedTuple

import numpy as np

from dynzoo.filters.chain import COLUMNS, REGIMES, Chain, first_law, first_law_adjoint, unpack
from dynzoo.filters.contract import Method
from dynzoo.filters.families import RANKED, rank_share
from dynzoo.jit import Array, allocating, blank, inline, routine, stack_zeros

# See `families`.
family_fit = blank("family_fit")
family_peak = blank("family_peak")
family_score = blank("family_score")
family_draw = blank("family_draw")

TINY = 1e-280  # above this, terms that underflowed make no difference to a sum


class Tape(NamedTuple):
    """Each regime's chance at each row, given the rows before it and then given that row too."""

    predicted: Array
    log_predicted: Array
    filtered: Array
    log_filtered: Array
    log_densities: Array  # (rows,) of each row given those before it


@inline
def log_emissions(chain: Chain, values: Array, out: Array) -> None:
    """Add each regime's log density of one row to `out`."""
    for column in range(COLUMNS):
        value, peak = values[column], 0.0
        if math.isnan(value):
            continue
        for i in range(REGIMES):
            spread = chain.spreads[i, column]
            if i == 0 or spread != chain.spreads[i - 1, column]:
                peak = family_peak(value, spread, chain.shape[0])
            density = peak + family_fit(value, chain.means[i, column], spread, chain.shape[0])
            out[i] += density if density < math.inf else -math.inf


@routine
def log_arrival(transition: Array, log_chances: Array, regime: int) -> float:
    """The log chance of moving to a regime, without leaving the logarithms."""
    top, total = -math.inf, 0.0
    for i in range(REGIMES):
        top = max(top, log_chances[i] + math.log(transition[i, regime]))
    if top == -math.inf:
        return top
    for i in range(REGIMES):
        total += math.exp(log_chances[i] + math.log(transition[i, regime]) - top)
    return top + math.log(total)


@routine
def filter_rows(chain: Chain, y: Array, tape: Tape) -> float:
    joint, total = stack_zeros(REGIMES), 0.0
    for k in range(len(y)):
        for j in range(REGIMES):
            if k:
                tape.predicted[k, j] = 0.0
                for i in range(REGIMES):
                    tape.predicted[k, j] += tape.filtered[k - 1, i] * chain.transition[i, j]
            if k == 0 or tape.predicted[k, j] > TINY:
                joint[j] = math.log(tape.predicted[k, j])
            else:
                joint[j] = log_arrival(chain.transition, tape.log_filtered[k - 1], j)
            tape.log_predicted[k, j] = joint[j]
        log_emissions(chain, y[k], joint)
        top, mass = -math.inf, 0.0
        for i in range(REGIMES):
            top = max(top, joint[i])
        if top == -math.inf:
            return top
        for i in range(REGIMES):
            tape.filtered[k, i] = math.exp(joint[i] - top)
            mass += tape.filtered[k, i]
        log_mass = math.log(mass)
        for i in range(REGIMES):
            tape.filtered[k, i] /= mass
            tape.log_filtered[k, i] = (joint[i] - top) - log_mass
        tape.log_densities[k] = top + log_mass
        total += tape.log_densities[k]
    return total


@allocating
def forward(chain: Chain, y: Array, table: Array) -> tuple[float, Tape]:
    """The log-likelihood, and a tape that is filled if that is finite."""
    room = np.empty((4, max(len(y), 1), REGIMES))
    tape = Tape(room[0], room[1], room[2], room[3], np.empty(len(y)))
    valid = first_law(chain, table, tape.predicted[0])
    return (filter_rows(chain, y, tape) if valid else -math.inf), tape


@inline
def came_from(chain: Chain, tape: Tape, row: int, before: int, after: int) -> float:
    """The chance of the regime `before` at this row, given the data and `after` at the next."""
    move, arrival = chain.transition[before, after], tape.predicted[row + 1, after]
    if arrival > TINY:
        return tape.filtered[row, before] * move / arrival
    log_joint = tape.log_filtered[row, before] + math.log(move)
    return (
        math.exp(log_joint - tape.log_predicted[row + 1, after]) if log_joint > -math.inf else 0.0
    )


@routine
def backward(chain: Chain, tape: Tape, chances: Array, moves: Array) -> None:
    """Add each row's chances given all the data, and the expected count of each move, to zeros."""
    for k in range(len(chances) - 1, -1, -1):
        for j in range(REGIMES):
            if k == len(chances) - 1:
                chances[k, j] = tape.filtered[k, j]
            elif chances[k + 1, j] > 0.0:
                for i in range(REGIMES):
                    pair = chances[k + 1, j] * came_from(chain, tape, k, i, j)
                    chances[k, i] += pair
                    moves[i, j] += pair


@routine
def add_scores(chain: Chain, y: Array, chances: Array, by: Chain) -> None:
    for k in range(len(y)):
        for column in range(COLUMNS):
            for i in range(REGIMES):
                if chances[k, i] > 0.0 and not math.isnan(y[k, column]):
                    score = family_score(
                        y[k, column],
                        chain.means[i, column],
                        chain.spreads[i, column],
                        chain.shape[0],
                    )
                    by.means[i, column] += chances[k, i] * score[0]
                    by.spreads[i, column] += chances[k, i] * score[1]
                    by.shape[0] += chances[k, i] * score[2]


@allocating
def likelihood(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    chain = unpack(theta)
    total, tape = forward(chain, y, table)
    if len(out) and len(y) and total > -math.inf:
        by, chances, law = unpack(out), np.zeros((len(y), REGIMES)), tape.predicted[0]
        backward(chain, tape, chances, by.transition)
        add_scores(chain, y, chances, by)
        for i in range(REGIMES):
            by.first[i] = chances[0, i] / law[i] if law[i] else 0.0
            for j in range(REGIMES):
                if chain.transition[i, j] > 0.0:
                    by.transition[i, j] /= chain.transition[i, j]
        first_law_adjoint(chain, table, law, by)
    return total


@allocating
def terms(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    total, tape = forward(unpack(theta), y, table)
    for k in range(len(y) if total > -math.inf else 0):
        out[k] = tape.log_densities[k]
    return total


@allocating
def marginals(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    chain = unpack(theta)
    total, tape = forward(chain, y, table)
    if total > -math.inf:
        backward(chain, tape, out.reshape(len(y), REGIMES), np.zeros((REGIMES, REGIMES)))
    return total


@allocating
def most_likely(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    """Viterbi's algorithm. Returns the joint log density of the data and the path."""
    chain, best = unpack(theta), np.empty((len(y), REGIMES))
    log_moves, sources = np.empty((REGIMES, REGIMES)), np.zeros((len(y), REGIMES))
    if not first_law(chain, table, best[0]):
        return -math.inf
    for i in range(REGIMES):
        best[0, i] = math.log(best[0, i])
        for j in range(REGIMES):
            log_moves[i, j] = math.log(chain.transition[i, j])
    for k in range(len(y)):
        for j in range(REGIMES if k else 0):
            best[k, j] = -math.inf
            for i in range(REGIMES):
                if best[k - 1, i] + log_moves[i, j] > best[k, j]:
                    best[k, j], sources[k, j] = best[k - 1, i] + log_moves[i, j], i
        log_emissions(chain, y[k], best[k])
    regime = 0
    for i in range(REGIMES):
        regime = i if best[-1, i] > best[-1, regime] else regime
    height = best[-1, regime]
    for k in range(len(y) - 1, -1, -1):
        out[k], regime = regime, int(sources[k, regime])
    return height


@routine
def pick(chances: Array) -> int:
    """A regime at random, and never one without a chance, however the sum rounds."""
    left, chosen = np.random.random(), 0
    for i in range(REGIMES):
        if chances[i] > 0.0 and left >= 0.0:
            left, chosen = left - chances[i], i
    return chosen


@allocating
def draw(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    np.random.seed(seed)
    chain, chances = unpack(theta), np.empty(REGIMES)
    total, tape = forward(chain, y, table)
    if total == -math.inf:
        return total
    out[-1] = pick(tape.filtered[-1])
    for k in range(len(y) - 2, -1, -1):
        for i in range(REGIMES):
            chances[i] = came_from(chain, tape, k, i, int(out[k + 1]))
        out[k] = pick(chances)
    return total


@inline
def emit(chain: Chain, regime: int, column: int) -> float:
    return family_draw(chain.means[regime, column], chain.spreads[regime, column], chain.shape[0])


@allocating
def simulate(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    np.random.seed(seed)
    chain, law, rows = unpack(theta), np.empty(REGIMES), out.reshape(len(y), COLUMNS + 1)
    valid, kept = first_law(chain, table, law), 0
    for k in range(len(y)):
        regime = pick(law)
        for column in range(COLUMNS):
            rows[k, column] = emit(chain, regime, column)
            valid &= abs(rows[k, column]) < math.inf
        rows[k, COLUMNS], law = regime, chain.transition[regime]
        for i in range(0 if valid else COLUMNS + 1):
            rows[k, i] = math.nan
        kept += valid
    return kept


@allocating
def replicate(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    np.random.seed(seed)
    chain = unpack(theta)
    for row in out.reshape(len(out) // (COLUMNS + 1), COLUMNS + 1):
        for column in range(COLUMNS):
            row[column] = emit(chain, int(row[COLUMNS]), column) if row[COLUMNS] >= 0 else math.nan
    return 0.0


@allocating
def ranks(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    np.random.seed(seed)
    chain = unpack(theta)
    total, tape = forward(chain, y, table)
    for k in range(len(y) if total > -math.inf else 0):
        for column in range(COLUMNS):
            rank, tie = 0.5 / (RANKED + 1), np.random.random()
            for _ in range(RANKED):
                rank += rank_share(emit(chain, pick(tape.predicted[k]), column), y[k, column], tie)
            out[k * COLUMNS + column] = math.nan if math.isnan(y[k, column]) else rank
    return total


FORWARD = Method(
    "forward",
    likelihood,
    terms,
    draw,
    simulate,
    exact=True,
    differentiable=True,
    replicate=replicate,
    ranks=ranks,
    marginals=marginals,
    most_likely=most_likely,
)
