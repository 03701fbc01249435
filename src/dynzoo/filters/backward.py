"""The likelihood of a deterministic map of an interval, with the first state integrated out.

Let b_k(x) = p(y[k:] | x[k] = x). Then b_k(x) = g(y[k] | x) b_{k+1}(T(x)), and the likelihood is the
integral of b_0 against the first state's prior. Each step pulls the cells of b (see `cells`) back
through every branch of T.

Where orbits part, the pull-back shrinks cells. They become lumps and merge, so a few dozen hold
what no grid over the first state could. Where orbits meet, near an attracting cycle or a turning
point, the pull-back stretches cells. They stay panels and are split as they grow: these anchor the
filter on the attractor, at a cost that does not depend on how many rows are still to come.
"""

import math
from typing import NamedTuple

import numpy as np

from dynzoo.filters import prefixes
from dynzoo.filters.attractor import MAX_SAMPLES, find_quantiles, mean_density
from dynzoo.filters.branches import (
    BRANCH_FIELDS,
    EPSILON,
    MAX_BRANCHES,
    Domain,
    find_branches,
    find_domain,
    image,
    invert,
    is_rising,
    preimage,
)
from dynzoo.filters.cells import (
    BRANCH,
    CELL_FIELDS,
    CENTRE,
    COEFFICIENTS,
    HALF,
    IS_PANEL,
    MASS,
    NODES,
    ORDER,
    PARENT,
    POINT,
    SHARPNESS,
    WEIGHT,
    flatten,
    interpolate,
    log_height,
    make_lump,
    merge_lumps,
    weigh_by_prior,
)
from dynzoo.filters.contract import Method
from dynzoo.filters.dynamics import VARIES, Row, read_row, step_and_slope
from dynzoo.filters.observation import log_fit, log_peaks, rows_in_use, sharpness
from dynzoo.filters.orbit import continue_orbit, simulate
from dynzoo.jit import Array, allocating, inline, routine, stack_zeros, with_room

CLEARANCE = 16.0  # half-widths from a branch's end within which its inverse is not linear
MAX_BULGE = 3.0  # a panel's peak is known to within this many nats
MAX_SPLITS = 50
RESOLUTION = 8.0  # however wide the noise, this share of the domain or the attractor matters
NARROWEST_PANEL = 1e5  # in float64 steps: below it, rounding spoils the polynomial
SURPRISE = 6.0  # a step that loses more nats than this was pruned too hard, and is taken again
MAX_ATTEMPTS = 80
OVERFLOW = 8  # cells that one step may hold before merging, as a multiple of the budget


class Tolerances(NamedTuple):
    """Lengths are in units of what the data resolve, and shrink with the root of a cell's share."""

    depth: float  # nats below the total at which a cell is dropped
    merge: float  # the gap below which lumps merge
    lump: float  # the half-width below which a panel becomes a lump
    widest: float  # the half-width that no lump exceeds, however light
    panel: float  # the error of log b in a panel
    density: float  # quadrature points for each nat of change
    budget: int  # cells beyond which the lengths are relaxed
    width: float  # of the domain
    finest: float  # the half-width that float64 still resolves


@routine
def tolerances(accuracy: int, rows: int, domain: Domain) -> Tolerances:
    """Errors add up over the rows, and the posterior narrows, so longer series are held tighter."""
    tighten = 0.03**accuracy
    width = min(domain[1] - domain[0], domain[4] - domain[3])
    return Tolerances(
        18.0 * 1.8**accuracy,
        tighten * 0.015 / (rows + 30.0),
        tighten * 1e-2,
        0.2 * 0.4**accuracy,
        tighten**0.7 * 10.0 / (rows + 200.0),
        1.0 + accuracy,
        128 * 4**accuracy,
        width,
        2.0 * EPSILON * min(max(abs(domain[0]), abs(domain[1])), max(-domain[3], domain[4])),
    )


@inline
def relax(tol: Tolerances, slack: float) -> Tolerances:
    merge = tol.merge * slack
    return Tolerances(
        tol.depth,
        merge,
        max(tol.lump, min(merge, tol.lump * slack)),
        max(tol.widest, merge),
        max(tol.panel, min(merge, 0.1)),
        tol.density,
        tol.budget,
        tol.width,
        tol.finest,
    )


@inline
def importance(
    x: float, half: float, row: Row, tol: Tolerances, quantiles: Array
) -> tuple[float, float]:
    """The WEIGHT and SHARPNESS of a cell."""
    density = mean_density(quantiles, x, half) if len(quantiles) else 0.0
    weight = 1.0 + density * tol.width
    return weight, sharpness(x, row, False) + (RESOLUTION * (density + 1.0 / tol.width)) ** 2


@inline
def is_lump(half: float, share: float, sharp: float, tol: Tolerances) -> bool:
    extent = half * half * sharp
    light = extent * share < tol.lump**2 or half < NARROWEST_PANEL * tol.finest
    return extent < tol.widest**2 and light


@routine
def lay_panels(
    parent: Array,
    span: tuple[float, float],
    row: Row,
    shift: float,
    tol: Tolerances,
    quantiles: Array,
    cells: Array,
    count: int,
) -> tuple[int, float]:
    """Cover `span` with panels of g(y | x) b(T(x)) / exp(shift), halving each until it is accurate.

    Returns the new count, or -1 if the cells overflow, and a bound on the log mass of any dropped.
    """
    values = stack_zeros(ORDER)
    dropped, index, level = -math.inf, 0, 0
    while level > 0 or index == 0:
        if count == len(cells):
            return -1, dropped
        cell = cells[count]
        half = 0.5 * (span[1] - span[0]) / (1 << level)
        centre = span[0] + (2 * index + 1) * half
        peak = -math.inf
        for node in range(ORDER):
            x = centre + half * NODES[node]
            value = log_fit((x,), row) - shift
            if parent[HALF] < math.inf:
                moved = step_and_slope(min(max(x, span[0]), span[1]), row)[0]
                moved = min(
                    max(moved, parent[CENTRE] - parent[HALF]), parent[CENTRE] + parent[HALF]
                )
                value += log_height(parent, moved)
            values[node], peak = value, max(peak, value)
        error, bulge = interpolate(cell, values)
        weight, sharp = importance(centre, half, row, tol, quantiles)
        log_share = peak + math.log(half * weight)
        divisible = level < MAX_SPLITS and half > 64.0 * tol.finest
        if peak == -math.inf or log_share + bulge + error < -tol.depth:
            dropped = max(dropped, log_share + bulge + error)
        else:
            share = math.exp(log_share)
            # Written so that NaN, from a node where g vanishes, asks for a split.
            accurate = bulge < MAX_BULGE and error**2 * min(max(share, 1e-7), 1.0) < tol.panel**2
            accurate |= bulge < MAX_BULGE and half < NARROWEST_PANEL * tol.finest
            if divisible and not accurate:
                index, level = 2 * index, level + 1
                continue
            if bulge < math.inf:
                cell[CENTRE], cell[HALF], cell[MASS] = centre, half, share / weight
                cell[WEIGHT], cell[SHARPNESS] = weight, sharp
                cell[IS_PANEL], cell[POINT] = 1.0, math.nan
                count += 1
        index += 1
        while level > 0 and index % 2 == 0:
            index, level = index // 2, level - 1
    return count, dropped


@routine
def pull_back(
    old: Array,
    branches: Array,
    row: Row,
    shift: float,
    tol: Tolerances,
    quantiles: Array,
    cells: Array,
) -> tuple[int, float]:
    """One step back, with the cells kept in order. Returns as `lay_panels` does."""
    count, dropped = 0, -math.inf
    for b in range(len(branches)):
        branch = branches[b]
        low, high = image(branch)
        rising = is_rising(branch)
        for position in range(len(old)):
            i = position if rising else len(old) - 1 - position
            parent = old[i]
            centre, half = parent[CENTRE], parent[HALF]
            if centre + half < low or centre - half > high:
                continue
            if count == len(cells):
                return -1, dropped
            if not parent[IS_PANEL]:
                if low < centre - CLEARANCE * half and centre + CLEARANCE * half < high:
                    x, slope = invert(branch, centre, row)
                    shrink = 1.0 / abs(slope)
                    log_weight = log_fit((x,), row) - shift
                    narrow = max(half * shrink, tol.finest)
                    if (
                        log_weight < -tol.depth - 2.0 * SURPRISE
                        and narrow**2 * sharpness(x, row, True) < 0.1
                    ):
                        dropped = max(dropped, log_weight)
                        continue
                    mass = parent[MASS] * shrink * math.exp(log_weight)
                    weight, sharp = importance(x, narrow, row, tol, quantiles)
                    # The halving keeps a lump from changing kind at every step.
                    if is_lump(0.5 * narrow, mass * weight * (shrink > 1.0), sharp, tol):
                        cell = cells[count]
                        cell[CENTRE], cell[HALF], cell[MASS] = x, narrow, mass
                        cell[WEIGHT], cell[SHARPNESS], cell[IS_PANEL] = weight, sharp, 0.0
                        cell[PARENT], cell[BRANCH], cell[POINT] = i, b, x
                        count += 1
                        continue
                flatten(parent)
            span = preimage(branch, centre - half, centre + half, row)
            if span[0] < span[1]:
                first = count
                count, lost = lay_panels(parent, span, row, shift, tol, quantiles, cells, count)
                if count < 0:
                    return -1, dropped
                dropped = max(dropped, lost)
                for j in range(first, count):
                    cells[j, PARENT], cells[j, BRANCH] = i, b
    return count, dropped


@routine
def thin(cells: Array, total: float, tol: Tolerances, kept: Array, drawing: bool) -> int:
    """Copy the cells to `kept`, scaled to a total of 1: drop the light, merge the crowded."""
    count, lightest, scale, log_total = 0, math.exp(-tol.depth), 1.0 / total, math.log(total)
    for i in range(len(cells)):
        cell = cells[i]
        cell[MASS] *= scale
        if cell[MASS] * cell[WEIGHT] < lightest:
            continue
        fields = COEFFICIENTS
        if cell[IS_PANEL]:
            cell[COEFFICIENTS] -= log_total
            if is_lump(cell[HALF], cell[MASS] * cell[WEIGHT], cell[SHARPNESS], tol):
                make_lump(cell, tol.density, drawing)
                cell[HALF] = max(cell[HALF], tol.finest)
                if not cell[MASS] > 0.0:
                    continue
            else:
                fields = CELL_FIELDS
        if count and not cell[IS_PANEL] and not kept[count - 1, IS_PANEL]:
            last = kept[count - 1]
            gap = (cell[CENTRE] - last[CENTRE]) ** 2 * max(cell[SHARPNESS], last[SHARPNESS])
            product = cell[MASS] * last[MASS] * max(cell[WEIGHT], last[WEIGHT])
            both = cell[MASS] + last[MASS]
            if gap < tol.widest**2 and gap * product < tol.merge**2 * both:
                merge_lumps(last, cell, drawing)
                continue
        for field in range(COEFFICIENTS):
            kept[count, field] = cell[field]
        for field in range(COEFFICIENTS, fields):
            kept[count, field] = cell[field]
        count += 1
    return count


@routine
def advance(
    old: Array,
    branches: Array,
    row: Row,
    span: tuple[float, float],
    tol: Tolerances,
    quantiles: Array,
    cells: Array,
) -> tuple[int, float, float]:
    """Lay the cells of the row before `old`; with no `old`, those of the last row over `span`.

    Returns their count (-1 on overflow), their total mass, and the log of its unit. What is
    negligible depends on that total, so a step that finds far less than it expected is repeated.
    """
    nothing = stack_zeros(CELL_FIELDS)
    nothing[HALF] = math.inf
    shift = 0.0
    for _ in range(MAX_ATTEMPTS):
        if len(old):
            count, dropped = pull_back(old, branches, row, shift, tol, quantiles, cells)
        else:
            count, dropped = lay_panels(nothing, span, row, shift, tol, quantiles, cells, 0)
        total = 0.0
        for i in range(count):
            total += cells[i, MASS] * cells[i, WEIGHT]
        if count < 0 or math.exp(-SURPRISE) < total < math.inf:
            return count, total, shift
        if total == math.inf:
            shift += 600.0
            continue
        fall = max(math.log(total), dropped)
        if fall == -math.inf:
            break
        shift += min(fall, -1.0)
    return 0, 0.0, 0.0


@allocating
def run(theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, orbit: Array) -> float:
    """The log-likelihood. If `orbit` is not empty, it receives a draw of the states."""
    rows, drawing = len(y), len(orbit) > 0
    log_scale = log_peaks(theta, y)
    if log_scale == -math.inf:
        return log_scale
    branches = np.empty((MAX_BRANCHES, BRANCH_FIELDS))
    support = (table[0, 0], table[len(table) - 1, 0])
    domain, found = find_domain(theta, y, inputs, support, 0.0, 32.0 * 2**accuracy, branches)
    if found < 0:
        return math.nan
    samples = np.empty(MAX_SAMPLES)
    quantiles = samples[: find_quantiles(theta, y, inputs, branches[:found], samples)]
    strict = tolerances(accuracy, rows, domain)
    laid = np.empty((OVERFLOW * strict.budget, CELL_FIELDS))
    cells = np.empty((OVERFLOW * strict.budget, CELL_FIELDS))
    history = np.empty((64 * len(orbit), 3))
    starts = np.zeros(len(orbit) + 1, dtype=np.int64)
    count, slack, k = 0, 1.0, rows - 1
    while k >= 0:
        row = read_row(theta, y, inputs, k)
        if VARIES:
            found = find_branches(row, domain, branches)
        tol = relax(strict, slack)
        size, total, shift = advance(
            cells[:count],
            branches[: max(found, 0)],
            row,
            (domain[0], domain[1]),
            tol,
            quantiles,
            laid,
        )
        if found < 0 or slack > 1e30:
            return math.nan
        if size == 0:
            return -math.inf
        if size < 0:
            slack *= 16.0
            if count:
                count = thin(cells[:count], 1.0, relax(strict, slack), cells, False)
            if drawing:
                return math.nan
            continue
        count = thin(laid[:size], total, tol, cells, drawing)
        if count == 0:
            return -math.inf
        slack = (
            slack * 2.0 * (count / tol.budget) ** 2 if count > tol.budget else max(0.8 * slack, 1.0)
        )
        log_scale += shift + math.log(total)
        if drawing:
            history = remember(history, starts, k, cells[:count])
        k -= 1

    total, chosen, first = 0.0, 0, 0.0
    for i in range(count):
        mass, x = weigh_by_prior(cells[i], table, strict.density, drawing)
        total += mass
        if drawing and np.random.random() * total < mass:
            chosen, first = i, x
    if drawing and total > 0.0:
        trace_orbit(theta, y, inputs, domain, branches, history, starts, chosen, first, orbit)
    return log_scale + math.log(total)


@allocating
def remember(history: Array, starts: Array, k: int, cells: Array) -> Array:
    """Append where each cell of row k leads. Row k then begins at `starts[k + 1]`."""
    begin = starts[k + 1]
    starts[k] = begin + len(cells)
    history = with_room(history, starts[k])
    for i in range(len(cells)):
        for field in range(3):
            history[begin + i, field] = cells[i, PARENT + field]
    return history


@allocating
def trace_orbit(
    theta: Array,
    y: Array,
    inputs: Array,
    domain: Domain,
    branches: Array,
    history: Array,
    starts: Array,
    cell: int,
    x: float,
    orbit: Array,
) -> None:
    """Follow a cell's ancestors forwards, then close the gaps that merging left by going back."""
    taken = np.empty(len(y), dtype=np.int64)
    for k in range(len(y)):
        record = history[starts[k + 1] + cell]
        orbit[k] = x if math.isnan(record[2]) else record[2]
        if k + 1 < len(y):
            cell, taken[k] = int(record[0]), int(record[1])
            x = step_and_slope(orbit[k], read_row(theta, y, inputs, k))[0]
    for k in range(len(y) - 2, -1, -1):
        row = read_row(theta, y, inputs, k)
        if abs(step_and_slope(orbit[k], row)[0] - orbit[k + 1]) > 8.0 * EPSILON * abs(orbit[k + 1]):
            if VARIES:
                find_branches(row, domain, branches)
            low, high = image(branches[taken[k]])
            if low < high:
                orbit[k] = invert(branches[taken[k]], min(max(orbit[k + 1], low), high), row)[0]


@allocating
def likelihood(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    return run(theta, y[: rows_in_use(y)], inputs, table, accuracy, out[:0])


@allocating
def draw(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    np.random.seed(seed)
    rows = rows_in_use(y)
    value = run(theta, y[:rows], inputs, table, accuracy, out[:rows])
    continue_orbit(theta, y, inputs, rows, out)
    return value


BACKWARD = Method(
    "backward", likelihood, prefixes.terms, draw, simulate, exact=False, differentiable=False
)
