"""Lay one row of the grid filter's nodes, weigh them against the next row's, and prune them."""

import math
from typing import NamedTuple

import numpy as np

from dynzoo.filters.dynamics import (
    PARAMS,
    THETA,
    Row,
    first_index,
    step_and_slope,
    step_by_params,
    tau_index,
)
from dynzoo.filters.observation import add_score, log_fit
from dynzoo.filters.spans import (
    BEND,
    CUT,
    DECAY,
    HIGH,
    IMAGE,
    LOG_MASS,
    LOG_PRIOR,
    LOW,
    OFFSET,
    ORIGIN,
    SHARPNESS,
    SIZE,
    SLOPE,
    SPACING,
    TILT,
    last_node,
)
from dynzoo.jit import Array, inline, routine, stack_zeros

MIN_HOLE = 4  # negligible nodes in a row that split a run in two


class Tolerances(NamedTuple):
    depth: float  # nats below the heaviest at which a node is dropped
    coarseness: float  # the spacing, in standard deviations of the narrowest possible bump
    refinement: float  # how much finer a span is laid when b does not vanish at its ends
    budget: int  # nodes beyond which the noise is raised


class Grid(NamedTuple):
    """A row's nodes: each has its mass, then that mass's gradient in theta."""

    runs: Array
    nodes: Array


@inline
def tolerances(accuracy: int, depth: float) -> Tolerances:
    return Tolerances(
        max(15.0 * 2**accuracy, depth),
        1.8 / (1.0 + 0.35 * accuracy),
        4.0 * 2**accuracy,
        300 * 3**accuracy,
    )


@routine
def affordable_noises(
    spans: Array, noise: float, tau: float, tol: Tolerances
) -> tuple[float, float]:
    """The noise of the step out of this row, and of the step into it, within the budget."""
    length, stretched = 0.0, 0.0
    for i in range(len(spans)):
        length += spans[i, HIGH] - spans[i, LOW]
        stretched += spans[i, IMAGE]
    resolvable = tol.coarseness * tol.budget
    return max(noise, stretched / resolvable), max(tau, length / resolvable)


@inline
def nodes_needed(span: Array, noise_out: float, noise_in: float, tol: Tolerances) -> float:
    # g counts twice: where it alone sets the width, all rows are laid alike and err alike.
    precision = 2.0 * span[SHARPNESS] + noise_in**-2 + (span[SLOPE] / noise_out) ** 2
    precision += 3.0 * span[BEND] / noise_out + span[TILT] ** 2
    nodes = (span[HIGH] - span[LOW]) * math.sqrt(precision) / tol.coarseness
    return nodes * tol.refinement if span[CUT] else nodes


@inline
def convolve(
    old: Grid, first: int, mean: float, noise: float, lift: float, depth: float, sums: Array
) -> tuple[int, float, float, float]:
    """Sum exp(lift - u^2 / 2) times the old masses, for u = (node - mean) / noise.

    Returns the first run in reach, as the place to start next time, and the sums weighted by 1, u
    and u^2. Unless `sums` is empty, it receives the same sum over the masses' gradients.
    """
    runs, nodes = old
    reach = noise * math.sqrt(2.0 * (depth + lift))
    while first > 0 and last_node(runs[first - 1]) >= mean - reach:
        first -= 1
    while first < len(runs) and last_node(runs[first]) < mean - reach:
        first += 1
    total, by_u, by_u2 = 0.0, 0.0, 0.0
    for r in range(first, len(runs)):
        run = runs[r]
        if run[ORIGIN] > mean + reach:
            break
        per_length = 1.0 / run[SPACING]
        begin = int(max((mean - reach - run[ORIGIN]) * per_length + 1.0, 0.0))
        end = int(min((mean + reach - run[ORIGIN]) * per_length + 1.0, run[SIZE]))
        stride = run[SPACING] * (1.0 / noise)
        u = (run[ORIGIN] + begin * run[SPACING] - mean) * (1.0 / noise)
        # From node to node a Gaussian changes by a ratio that itself changes by DECAY.
        weight, ratio = math.exp(lift - 0.5 * u * u), math.exp(-stride * (u + 0.5 * stride))
        decay, offset = run[DECAY], int(run[OFFSET])
        if len(sums) == 0:
            for j in range(np.uint64(offset + begin), np.uint64(offset + end)):
                total += weight * nodes[j, 0]
                weight, ratio = weight * ratio, ratio * decay
            continue
        for j in range(np.uint64(offset + begin), np.uint64(offset + end)):
            mass = weight * nodes[j, 0]
            total, by_u, by_u2 = total + mass, by_u + mass * u, by_u2 + mass * u * u
            for i in range(THETA - 1):
                sums[i] += weight * nodes[j, 1 + i]
            weight, ratio, u = weight * ratio, ratio * decay, u + stride
    return first, total, by_u, by_u2


@routine
def fill_run(
    old: Grid,
    run: Array,
    span: Array,
    row: Row,
    noise: float,
    shift: float,
    depth: float,
    nodes: Array,
    scoring: bool,
) -> float:
    """Weigh a run's nodes in units of exp(shift). Returns the peak of b, or inf on overflow."""
    score, by_state = stack_zeros(THETA), stack_zeros(1)
    scale = run[SPACING] * (1.0 / noise if len(old.runs) else 1.0)
    is_tau = noise == row[0][tau_index(0)]
    first, peak = 0, 0.0
    for j in range(int(run[SIZE])):
        x, node = run[ORIGIN] + j * run[SPACING], nodes[int(run[OFFSET]) + j]
        lift = log_fit((x,), row) - shift
        prior = math.exp(span[LOG_PRIOR] + span[TILT] * (x - span[LOW])) if span[CUT] else 1.0
        mean, slope = step_and_slope(x, row)
        mass, by_u, by_u2, by_state[0] = 0.0, 0.0, 0.0, 0.0
        for i in range(THETA):
            score[i] = 0.0
        if len(old.runs) == 0:
            mass = math.exp(lift)
        elif lift > -depth and abs(mean) < math.inf:
            if scoring:
                first, mass, by_u, by_u2 = convolve(old, first, mean, noise, lift, depth, score)
            else:
                first, mass, _, _ = convolve(old, first, mean, noise, lift, depth, score[:0])
        node[0] = scale * prior * mass
        peak = max(peak, mass) if mass < math.inf else math.inf
        if not scoring:
            continue
        if mass > 0.0:
            add_score((x,), row, mass, score, by_state)
            if len(old.runs):
                slopes = step_by_params((x,), row[0], row[1])
                for i in range(PARAMS):
                    score[i] += by_u * (1.0 / noise) * slopes[i]
                score[tau_index(0)] += is_tau * (by_u2 - mass) * (1.0 / noise)
                by_state[0] += by_u * (1.0 / noise) * slope
        score[first_index(0)] = by_state[0]
        for i in range(THETA):
            node[1 + i] = scale * prior * score[i]
    return peak


@routine
def lay_runs(
    spans: Array, noise_out: float, noise_in: float, tol: Tolerances, phase: float, grid: Grid
) -> None:
    """Give each span its run. `phase` is where in its cell each node sits."""
    wanted = 0.0
    for i in range(len(spans)):
        wanted += nodes_needed(spans[i], noise_out, noise_in, tol)
    granted = min(1.0, (len(grid.nodes) - len(spans) - 1.0) / wanted)
    offset = 0
    for i in range(len(spans)):
        run, length = grid.runs[i], spans[i, HIGH] - spans[i, LOW]
        needed = granted * nodes_needed(spans[i], noise_out, noise_in, tol)
        size = 1 + int(needed) if needed > 0.0 else 1
        run[OFFSET], run[SIZE], run[SPACING] = offset, size, length / size if length else 1.0
        run[ORIGIN] = spans[i, LOW] + phase * length / size
        offset += size


@inline
def weigh(grid: Grid, count: int) -> tuple[float, float]:
    """The heaviest node of the first `count` runs, and their total."""
    heaviest, total = 0.0, 0.0
    for j in range(int(grid.runs[count - 1, OFFSET] + grid.runs[count - 1, SIZE])):
        heaviest, total = max(heaviest, grid.nodes[j, 0]), total + grid.nodes[j, 0]
    return heaviest, total


@routine
def prune(laid: Array, nodes: Array, unit: float, depth: float, runs: Array, width: int) -> int:
    """Divide the nodes by `unit`, and write and count the runs of those that matter."""
    count, lightest, scale = 0, unit * math.exp(-depth), 1.0 / unit
    for r in range(len(laid)):
        offset, size = int(laid[r, OFFSET]), int(laid[r, SIZE])
        begin, latest, mass = -1, -1, 0.0
        for j in range(size + 1):
            if j < size:
                if nodes[offset + j, 0] >= lightest:
                    begin, latest = (j if begin < 0 else begin), j
                    mass = max(mass, nodes[offset + j, 0])
                for i in range(width):
                    nodes[offset + j, i] *= scale
            if begin >= 0 and (j == size or j - latest >= MIN_HOLE):
                run = runs[count]
                run[ORIGIN] = laid[r, ORIGIN] + begin * laid[r, SPACING]
                run[SPACING], run[OFFSET] = laid[r, SPACING], offset + begin
                run[SIZE], run[LOG_MASS] = latest + 1 - begin, math.log(mass * scale)
                count, begin, mass = count + 1, -1, 0.0
    return count
