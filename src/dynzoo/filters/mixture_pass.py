"""The forward pass of the mixture filter: p(x[k] | y[:k+1]) as a sum of Gaussians.

A component is split until the step is nearly linear across it, and components that the data and the
contraction have made alike are merged. Without dynamical noise they line up along the unstable
directions, and each follows a bundle of orbits that shadow the data. Where two bundles compete, as
after a tangency, both are kept.
"""

import math
from typing import NamedTuple

import numpy as np

from dynzoo.filters.assimilation import assimilate, normal_rank
from dynzoo.filters.belief import (
    BELIEF,
    MEAN,
    SQUARE,
    WEIGHT,
    copy,
    cov_at,
    draw_from,
    is_finite,
    standard,
)
from dynzoo.filters.components import PIECES, merge, moments, split
from dynzoo.filters.dynamics import (
    COLUMNS,
    FLOW,
    STATES,
    Leg,
    Row,
    observe,
    read_leg,
    read_row,
    shape_of,
    spread_index,
)
from dynzoo.filters.escapes import drop_escapes
from dynzoo.filters.expansion import DESIGN, expand, lay_points, push
from dynzoo.filters.families import RANKED, rank_share
from dynzoo.filters.motion import TOLERANCE, workspace
from dynzoo.filters.observation import any_observed, data_range, family_draw, solver_tolerance
from dynzoo.filters.solver import SOLUTION
from dynzoo.jit import Array, Indices, allocating, as_tuple, blank, routine, stack_zeros, with_room

RANKING = blank("RANKING")  # whether the operation is "ranks"

# A stage takes the components into the first row, over a leg, or by the value in a column (>= 0).
FIRST, MOVE = -2, -1
MAX_ROUNDS = 24  # of splitting, in one stage
OVERFLOW = 8  # components that a stage may hold, as a multiple of the budget
BURST = 8.0  # the most by which a lower floor multiplies a row's budget
HISTORY = 8  # components a row that a history starts with room for, which is seldom outgrown
LIGHTEST = 1e-30
WILD = 1e4  # the error of a component that partly leaves where the system is defined


class Tolerances(NamedTuple):
    accuracy: int
    bend: float  # what is not linear, relative to a component's own spread
    floor: float  # the same relative to the whole mixture's: it acts like so much dynamical noise
    alike: float  # the distance below which components merge
    light: float  # the weight below which they merge more readily
    budget: int  # components beyond which all of these are relaxed
    solver: float


class Workspace(NamedTuple):
    pending: Array
    pieces: Array
    done: Array
    gains: Array  # the log density of the value, for each of `done`
    notes: Array
    lanes: Array


@routine
def tolerances(theta: Array, y: Array, rows: int, accuracy: int) -> Tolerances:
    """A longer series of a map resolves less noise at its folds, so it has a lower floor."""
    return Tolerances(
        accuracy,
        0.1 * 0.4**accuracy,
        0.3**accuracy * (0.02 if FLOW else 0.4 / (rows + 10.0) ** 0.75),
        0.25 * 0.6**accuracy,
        0.1 * 0.15**accuracy,
        int((10 + math.sqrt(rows)) * 3**accuracy),
        solver_tolerance(theta, y, TOLERANCE, accuracy),
    )


@routine
def finer(tol: Tolerances, share: float) -> Tolerances:
    """With a share of the floor, and room for the components that a curve then needs."""
    budget = int(tol.budget * min(share ** (-1.0 / 3.0), BURST))
    return Tolerances(
        tol.accuracy, tol.bend, tol.floor * share, tol.alike, tol.light, budget, tol.solver
    )


@routine
def refine(
    count: int,
    stage: int,
    leg: Leg,
    row: Row,
    table: Array,
    tol: Tolerances,
    slack: float,
    floor: Array,
    work: Workspace,
    parents: Array,
) -> int:
    """Take the pending components through a stage, splitting those for which it is too bent.

    Returns the number that are `done`, or -1 if a flow is too stiff. Unless it is empty, `parents`
    receives each one as it was before.
    """
    blame, root, slopes = stack_zeros(STATES), stack_zeros(SQUARE), stack_zeros(SQUARE)
    scratch, no_floor = stack_zeros(STATES), stack_zeros(STATES)
    done, pieces, lanes = 0, PIECES[tol.accuracy], work.lanes[SOLUTION]
    for attempt in range(MAX_ROUNDS):
        new = 0
        slack *= max(1.0, ((done + count) / (2.0 * tol.budget)) ** 4)
        for index in range(count):
            parent, child, gain = work.pending[index], work.done[done], 0.0
            if stage >= 0:
                copy(parent, child)
                gain, error = assimilate(child, row, stage, blame)
                error = (error / tol.bend) ** 2
            else:
                lay_points(parent, DESIGN, root, lanes)
                if not push(work.lanes, DESIGN, leg, table, stage == FIRST, tol.solver):
                    if parent[WEIGHT] > tol.light:
                        return -1
                    continue
                error = expand(
                    parent, root, lanes, leg, stage == FIRST, tol.bend, floor, slopes, child, blame
                )
            valid = is_finite(child) and gain > -math.inf
            if not is_finite(child):
                error = WILD
                for i in range(STATES * (stage < 0)):
                    blame[i] = root[i * STATES + attempt % STATES]
            room = done + new + pieces + count - index < len(work.done)
            if error * parent[WEIGHT] > slack and room and attempt + 1 < MAX_ROUNDS:
                new = split(parent, blame, tol.accuracy, work.pieces, new)
            elif valid:
                if len(parents):
                    copy(parent, parents[done])
                work.gains[done], done = gain, done + 1
        if new == 0:
            break
        key = moments(work.pieces[:new], scratch, blame)
        known = floor if stage == MOVE else no_floor
        count = merge(work.pieces[:new], key, known, tol.alike, 0.0, work.notes, work.pending)
    return done


@routine
def reweigh(count: int, work: Workspace) -> tuple[int, float]:
    """Make the `done` components pending, weighted by their gains. Also returns the log total."""
    best, total, kept = -math.inf, 0.0, 0
    for index in range(count):
        best = max(best, work.gains[index])
    for index in range(count):
        if work.gains[index] < best:
            work.done[index, WEIGHT] *= math.exp(work.gains[index] - best)
        total += work.done[index, WEIGHT]
    for index in range(count):
        if work.done[index, WEIGHT] > LIGHTEST * total:
            copy(work.done[index], work.pending[kept])
            work.pending[kept, WEIGHT] /= total
            kept += 1
    return kept, best + math.log(total)


@routine
def rank_among(components: Array, row: Row, column: int) -> float:
    """Where a value lies in the components' prediction: by its law, or else among draws."""
    exact = 0.0
    for each in components:
        exact += each[WEIGHT] * normal_rank(each, row, column)
    if not math.isnan(exact):
        return exact
    state, rank, tie = stack_zeros(STATES), 0.5 / (RANKED + 1), np.random.random()
    spread, shape = row[0][spread_index(column)], shape_of(row[0])
    index, passed, shift = 0, components[0, WEIGHT], np.random.random()
    for draw in range(RANKED):
        while passed < (draw + shift) / RANKED and index + 1 < len(components):
            index += 1
            passed += components[index, WEIGHT]
        draw_from(components[index, MEAN:], components[index, cov_at(0, 0) :], state)
        mean = observe(as_tuple(state, STATES), row[0], row[1])[column]
        rank += rank_share(family_draw(mean, spread, shape), row[2][column], tie)
    return rank


@allocating
def forward(
    theta: Array,
    y: Array,
    inputs: Array,
    table: Array,
    usual: Tolerances,
    shares: Array,
    terms: Array,
    starts: Indices,
    spreads: Array,
) -> tuple[float, Array]:
    """The log-likelihood, and a history: the components as they left each row.

    Unless it is empty, `shares` multiplies each row's floor. Unless they are, `terms` receives each
    row's part of the total, `starts` where it begins in the history, and `spreads` the states'
    variances `(rows, states)`.
    """
    tol, room = usual, OVERFLOW * int(usual.budget * (BURST if len(shares) else 1.0))
    work = Workspace(
        np.empty((room, BELIEF)),
        np.empty((room, BELIEF)),
        np.empty((room, BELIEF)),
        np.empty(room),
        np.empty((3, room)),
        workspace(DESIGN),
    )
    means, variances, floor = np.zeros(STATES), np.zeros(STATES), np.zeros(STATES)
    history, recording = np.empty((HISTORY * len(starts), BELIEF)), len(starts) > 0
    standard(work.pending[0])
    count, total, before, slack, extent = 1, 0.0, 0.0, 1.0, data_range(theta, y)
    for k in range(len(y)):
        leg, row = read_leg(theta, inputs, k - 1), read_row(theta, y, inputs, k)
        if len(shares):
            tol = finer(usual, shares[k])
        for stage in range(MOVE, COLUMNS):
            if stage >= 0 and math.isnan(y[k, stage]):
                continue
            if RANKING and stage >= 0:
                terms[k * COLUMNS + stage] = rank_among(work.pending[:count], row, stage)
            parents = history[:0]
            if recording and k and stage == MOVE:
                history = with_room(history, starts[k - 1] + room)
                parents = history[starts[k - 1] :]
            kind = FIRST if stage == MOVE and k == 0 else stage
            count = refine(count, kind, leg, row, table, tol, slack, floor, work, parents)
            if count <= 0:
                return (math.nan if count else -math.inf), history
            if len(parents):
                starts[k] = starts[k - 1] + count
            count, gain = reweigh(count, work)
            total += gain
        # The first row's components are not yet split along the basin's edge.
        if not FLOW and 0 < k < len(y) - 1 and math.isnan(y[k, extent[0]]):
            count = drop_escapes(work.pending[:count], theta, y, inputs, k, extent)
            if count == 0:
                return -math.inf, history
        key = moments(work.pending[:count], means, variances)
        for i in range(STATES):
            floor[i] = tol.floor**2 * variances[i] + (1e-13 * means[i]) ** 2
            if recording:
                spreads[k, i] = variances[i]
        if count > 1:
            looser = tol.alike * slack**0.25
            count = merge(
                work.pending[:count], key, floor, looser, tol.light, work.notes, work.done
            )
            for index in range(count):
                copy(work.done[index], work.pending[index])
        crowding = count / tol.budget
        slack = 2.0 * slack * crowding**4 if crowding > 1.0 else max(0.5 * slack, 1.0)
        if len(terms) and not RANKING and any_observed(y[k]):
            terms[k], before = total - before, total
    if recording:
        last = starts[len(y) - 1]
        history, starts[len(y)] = with_room(history, last + count), last + count
        for index in range(count):
            copy(work.pending[index], history[last + index])
    return total, history
