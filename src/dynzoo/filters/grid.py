"""The likelihood of a map of one state with both noises, by quadrature on a sparse grid.

Let b_k(x) = p(y[k:] | x[k] = x). Then

    b_k(x) = g(y[k] | x) * integral of Normal(x'; T(x), tau) b_{k+1}(x') dx'.

On smooth bumps the midpoint rule is accurate to many digits with little more than one node for
each standard deviation. Run backwards, a chaotic map gathers b into a few bumps about tau wide, so
nodes are laid afresh at each row and only there (see `spans`), and a small tau costs little. Where
b is far wider than tau, the noise is raised to what a budget of nodes can resolve; b is so smooth
there that it barely changes, and each level of accuracy raises the budget.

Each node also carries the gradient of its mass, so the same pass gives the score.
"""

import math
from typing import NamedTuple

import numpy as np

from dynzoo.filters import prefixes
from dynzoo.filters.branches import BRANCH_FIELDS, MAX_BRANCHES, find_branches, find_domain
from dynzoo.filters.contract import Method
from dynzoo.filters.dynamics import (
    PARAMS,
    THETA,
    VARIES,
    Row,
    first_index,
    read_row,
    step_and_slope,
    step_by_params,
    tau_index,
)
from dynzoo.filters.observation import add_score, log_fit, log_peaks, rows_in_use
from dynzoo.filters.orbit import continue_orbit, simulate
from dynzoo.filters.spans import (
    BEND,
    CUT,
    DECAY,
    HIGH,
    LOG_MASS,
    LOG_PRIOR,
    LOW,
    OFFSET,
    ORIGIN,
    RUN_FIELDS,
    SHARPNESS,
    SIZE,
    SLOPE,
    SPACING,
    SPAN_FIELDS,
    TILT,
    cut_at_knots,
    find_spans,
    last_node,
    survey,
    trim,
)
from dynzoo.jit import Array, allocating, inline, routine, stack_zeros, with_room

LOG_ROOT_TWO_PI = 0.5 * math.log(2.0 * math.pi)
SURPRISE = 5.0  # a step that loses more nats than this was pruned too hard, and is taken again
WINDFALL = 40.0  # and one that gains more was spread too thin
MAX_ATTEMPTS = 60
OVERFLOW = 16  # nodes that a row may hold, as a multiple of the budget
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
def tolerances(accuracy: int) -> Tolerances:
    return Tolerances(
        15.0 * 2**accuracy, 1.8 / (1.0 + 0.35 * accuracy), 4.0 * 2**accuracy, 300 * 3**accuracy
    )


@routine
def affordable_noises(
    spans: Array, noise: float, tau: float, tol: Tolerances
) -> tuple[float, float]:
    """The noise of the step out of this row, and of the step into it, within the budget."""
    length, stretched = 0.0, 0.0
    for i in range(len(spans)):
        length += spans[i, HIGH] - spans[i, LOW]
        stretched += (spans[i, HIGH] - spans[i, LOW]) * spans[i, SLOPE]
    resolvable = tol.coarseness * tol.budget
    return max(noise, stretched / resolvable), max(tau, length / resolvable)


@inline
def nodes_needed(span: Array, noise_out: float, noise_in: float, tol: Tolerances) -> float:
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
) -> tuple[float, float]:
    """Weigh a run's nodes in units of exp(shift). Returns their total, and the peak of b."""
    score, by_state = stack_zeros(THETA), stack_zeros(1)
    scale = run[SPACING] * (1.0 / noise if len(old.runs) else 1.0)
    is_tau = noise == row[0][tau_index(0)]
    first, total, peak = 0, 0.0, 0.0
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
        total, peak = total + node[0], max(peak, mass)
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
    return total, peak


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
def heaviest(grid: Grid, count: int) -> float:
    mass = 0.0
    for j in range(int(grid.runs[count - 1, OFFSET] + grid.runs[count - 1, SIZE])):
        mass = max(mass, grid.nodes[j, 0])
    return mass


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


@routine
def place_spans(
    old: Grid,
    branches: Array,
    row: Row,
    bounds: tuple[float, float],
    noise: float,
    depth: float,
    spans: Array,
) -> int:
    """The spans of a row: over `bounds` if that is a point or if no row follows, else from `old`."""
    if len(old.runs) and bounds[0] < bounds[1]:
        count = find_spans(old.runs, branches, row, noise, depth, spans)
    else:
        low, high = trim(bounds[0], bounds[1], row, depth) if bounds[0] < bounds[1] else bounds
        spans[0, LOW], spans[0, HIGH], spans[0, CUT] = low, high, 0.0
        count = int(low <= high)
    for i in range(count):
        survey(spans[i], row, noise)
        if len(old.runs) == 0:
            spans[i, SLOPE] = spans[i, BEND] = 0.0
    return count


@allocating
def run(
    theta: Array,
    y: Array,
    inputs: Array,
    table: Array,
    accuracy: int,
    gradient: Array,
    orbit: Array,
) -> float:
    """The log-likelihood. `gradient` and `orbit` receive a score and a draw unless empty."""
    tau, given = theta[tau_index(0)], theta[first_index(0)]
    log_scale = log_peaks(theta, y) - (len(y) - 1) * LOG_ROOT_TWO_PI
    if log_scale == -math.inf or not 0.0 <= tau < math.inf:
        return -math.inf
    branches = np.empty((MAX_BRANCHES, BRANCH_FIELDS))
    support = (table[0, 0], table[len(table) - 1, 0]) if len(table) else (given - tau, given + tau)
    domain, found = find_domain(theta, y, inputs, support, tau, 32.0 * 2**accuracy, branches)
    tol, scoring, drawing = tolerances(accuracy), len(gradient) > 0, len(orbit) > 0
    room = OVERFLOW * tol.budget + 2 * len(table)
    spans, pieces = (
        np.empty((room // 4, SPAN_FIELDS)),
        np.empty((room // 2 + len(table), SPAN_FIELDS)),
    )
    runs = np.empty((room, RUN_FIELDS))
    new = Grid(np.empty((room, RUN_FIELDS)), np.empty((room, 1 + THETA)))
    old = Grid(runs[:0], np.empty((room, 1 + THETA)))
    history, starts = np.empty((64 * len(orbit), 3)), np.zeros(len(orbit) + 1, dtype=np.int64)
    noise, count, total = max(tau, 1e-12 * (domain[4] - domain[3])), 0, 0.0
    for k in range(len(y) - 1, -1, -1):
        row = read_row(theta, y, inputs, k)
        if VARIES:
            found = find_branches(row, domain, branches)
        if found < 0:
            return math.nan
        bounds = (given, given) if k == 0 and len(table) == 0 else (domain[0], domain[1])
        # What is negligible depends on the row's peak, so its unit is searched for.
        shift, too_low, too_high, noise_in = 0.0, -math.inf, 0.0, noise
        for attempt in range(MAX_ATTEMPTS + 1):
            count = place_spans(old, branches[:found], row, bounds, noise, tol.depth - shift, spans)
            if count < 0:
                return math.nan
            laid = spans[:count]
            if k == 0 and len(table):
                count = cut_at_knots(laid, table, pieces)
                laid = pieces[:count]
            noise_out, noise_in = affordable_noises(laid, noise, tau, tol)
            for r in range(len(old.runs)):
                runs[r, DECAY] = math.exp(-((runs[r, SPACING] / noise_out) ** 2))
            phase = np.random.random() if drawing else 0.5
            lay_runs(laid, noise_out, noise_in if k else math.inf, tol, phase, new)
            total, peak = 0.0, 0.0
            for r in range(count):
                mass, height = fill_run(
                    old, new.runs[r], laid[r], row, noise_out, shift, tol.depth, new.nodes, scoring
                )
                total, peak = total + mass, max(peak, height)
            gain = math.log(peak) if total < math.inf else math.inf
            if -SURPRISE < gain < WINDFALL:
                break
            if attempt == MAX_ATTEMPTS:
                return -math.inf
            if gain > 0.0:
                too_low = shift
            else:
                too_high = shift
            shift += gain
            if not too_low < shift < too_high:
                shift = max(2.0 * too_high - tol.depth, 0.5 * (too_low + too_high))
        unit = heaviest(new, count) if k else total
        log_scale += shift + math.log(unit)
        kept = prune(
            new.runs[:count], new.nodes, unit, tol.depth if k else 700.0, runs, 1 + THETA * scoring
        )
        old, new = Grid(runs[:kept], new.nodes), Grid(new.runs, old.nodes)
        noise = max(noise_in, 1e-12 * (domain[4] - domain[3]))
        if drawing:
            history = remember(history, starts, k, old, noise)
    if scoring:
        for r in range(len(old.runs)):
            for j in range(int(runs[r, OFFSET]), int(runs[r, OFFSET] + runs[r, SIZE])):
                for i in range(THETA - (len(table) > 0)):
                    gradient[i] += old.nodes[j, 1 + i]
    if drawing:
        trace_states(theta, y, inputs, history, starts, orbit)
    return log_scale


@allocating
def remember(history: Array, starts: Array, k: int, grid: Grid, noise: float) -> Array:
    """Append row k's nodes as (x, log mass, noise into the row), from `starts[k + 1]` on."""
    end = starts[k + 1]
    for run in grid.runs:
        history = with_room(history, end + int(run[SIZE]))
        for j in range(int(run[SIZE])):
            history[end, 0] = run[ORIGIN] + j * run[SPACING]
            history[end, 1], history[end, 2] = math.log(grid.nodes[int(run[OFFSET]) + j, 0]), noise
            end += 1
    starts[k] = end
    return history


@routine
def trace_states(
    theta: Array, y: Array, inputs: Array, history: Array, starts: Array, orbit: Array
) -> None:
    """Draw each state given the one before. The largest log weight plus Gumbel noise is a draw."""
    mean = 0.0
    for k in range(len(y)):
        best = -math.inf
        for j in range(starts[k + 1], starts[k]):
            x, log_weight, noise = history[j, 0], history[j, 1], history[j, 2]
            if k:
                log_weight -= 0.5 * ((x - mean) / noise) ** 2
            log_weight -= math.log(-math.log(np.random.random()))
            if log_weight > best:
                best, orbit[k] = log_weight, x
        mean = step_and_slope(orbit[k], read_row(theta, y, inputs, k))[0]


@allocating
def likelihood(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    return run(theta, y[: rows_in_use(y)], inputs, table, accuracy, out, out[:0])


@allocating
def draw(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    np.random.seed(seed)
    rows = rows_in_use(y)
    value = run(theta, y[:rows], inputs, table, accuracy, out[:0], out[:rows])
    continue_orbit(theta, y, inputs, rows, out)
    return value


GRID = Method("grid", likelihood, prefixes.terms, draw, simulate, exact=False, differentiable=True)
