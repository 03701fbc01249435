"""One step of the backward filter: pull the cells back through the map, then thin them."""

import math

from dynzoo.filters.attractor import median_within
from dynzoo.filters.branches import (
    EPSILON,
    image,
    invert,
    is_rising,
    part_within,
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
    VARIANCE,
    WEIGHT,
    flatten,
    interpolate,
    log_height,
    make_lump,
    merge_lumps,
)
from dynzoo.filters.dynamics import Row, step_and_slope
from dynzoo.filters.observation import BOUNDED, log_fit, sharpness
from dynzoo.filters.resolution import NARROWEST_PANEL, Tolerances, importance, is_lump
from dynzoo.jit import Array, inline, routine, stack_zeros

CLEARANCE = 16.0  # half-widths from a branch's end within which its inverse is not linear
WATCHED = 1000.0  # standard deviations from its mean, within which a lump may hide a light part
MAX_BULGE = 3.0  # a panel's peak is known to within this many nats
MAX_SPLITS = 50
SURPRISE = 6.0  # a step that loses more nats than this was pruned too hard, and is taken again
MAX_ATTEMPTS = 80


@inline
def edges_within(branch: Array, reach: tuple[float, float], row: Row) -> tuple[float, float]:
    """The images of the ends of a branch's reachable part. Beyond them, a cell has no preimage."""
    left, right = part_within(branch, reach[0], reach[1])
    return step_and_slope(left, row)[0], step_and_slope(right, row)[0]


@inline
def snapped(end: float, cell: Array, branch: Array) -> float:
    """A wide cell's end, or the end of the branch's image if only rounding parts the two.

    On a cycle through a turning point, a crack or an overlap there would grow at every turn.
    """
    rounding = 8.0 * EPSILON * (abs(cell[CENTRE]) + cell[HALF])
    for edge in image(branch):
        if abs(end - edge) <= rounding and cell[HALF] > NARROWEST_PANEL * rounding:
            return edge
    return end


@routine
def mass_at_edge(lump: Array, distance: float, tol: Tolerances) -> float:
    """Chebyshev's bound on what lies as far out as an edge, magnified as a fold would."""
    square = max(distance**2, lump[VARIANCE])
    return lump[MASS] * lump[VARIANCE] / square * math.sqrt(tol.width / math.sqrt(square))


@inline
def log_pulled_back(x: float, parent: Array, span: tuple[float, float], row: Row) -> float:
    """log g(y | x) b(T(x)), for an x in the `span` that T takes into `parent`."""
    value = log_fit((x,), row)
    if parent[HALF] < math.inf:
        moved = step_and_slope(min(max(x, span[0]), span[1]), row)[0]
        moved = min(max(moved, parent[CENTRE] - parent[HALF]), parent[CENTRE] + parent[HALF])
        value += log_height(parent, moved)
    return value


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
            value = log_pulled_back(centre + half * NODES[node], parent, span, row) - shift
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
                cell[IS_PANEL], cell[POINT], cell[VARIANCE] = 1.0, math.nan, 0.0
                # An orbit meets the error at a point of its cycle at every turn, so leave none.
                x = median_within(quantiles, centre, half) if weight > 1.0 else math.nan
                if not math.isnan(x):
                    miss = log_pulled_back(x, parent, span, row) - shift - log_height(cell, x)
                    cell[COEFFICIENTS] += miss if abs(miss) < MAX_BULGE else 0.0
                count += 1
        index += 1
        while level > 0 and index % 2 == 0:
            index, level = index // 2, level - 1
    return count, dropped


@inline
def pull_back(
    old: Array,
    branches: Array,
    row: Row,
    reach: tuple[float, float],
    shift: float,
    tol: Tolerances,
    quantiles: Array,
    cells: Array,
) -> tuple[int, float, float]:
    """One step back, with the cells kept in order.

    Returns what `lay_panels` does, and then a rough bound on the mass that comes from lumps which
    are too near the edge of a branch's image for their shape not to matter.
    """
    count, dropped, at_edge = 0, -math.inf, 0.0
    for b in range(len(branches)):
        branch = branches[b]
        low, high = image(branch)
        rising, edges = is_rising(branch), edges_within(branch, reach, row)
        for position in range(len(old)):
            i = position if rising else len(old) - 1 - position
            parent = old[i]
            centre, half = parent[CENTRE], parent[HALF]
            distance = min(abs(centre - edges[0]), abs(centre - edges[1]))
            if distance**2 < WATCHED**2 * parent[VARIANCE]:
                at_edge += mass_at_edge(parent, distance, tol)
            if centre + half < low or centre - half > high:
                continue
            if count == len(cells):
                return -1, dropped, at_edge
            if not parent[IS_PANEL]:
                if low < centre - CLEARANCE * half and centre + CLEARANCE * half < high:
                    x, slope = invert(branch, centre, row)
                    shrink = 1.0 / abs(slope)
                    log_weight = log_fit((x,), row) - shift
                    narrow = max(half * shrink, tol.finest)
                    if x + narrow < reach[0] or x - narrow > reach[1]:
                        continue
                    # At an edge of the noise, the part that is left goes on as a panel.
                    whole = not BOUNDED or (reach[0] <= x - narrow and x + narrow <= reach[1])
                    if whole and (
                        log_weight < -tol.depth - 2.0 * SURPRISE
                        and narrow**2 * sharpness(x, row, True) < 0.1
                    ):
                        dropped = max(dropped, log_weight)
                        continue
                    mass = parent[MASS] * shrink * math.exp(log_weight)
                    weight, sharp = importance(x, narrow, row, tol, quantiles)
                    # The halving keeps a lump from changing kind at every step.
                    if whole and is_lump(0.5 * narrow, mass * weight * (shrink > 1.0), sharp, tol):
                        cell = cells[count]
                        cell[CENTRE], cell[HALF], cell[MASS] = x, narrow, mass
                        cell[WEIGHT], cell[SHARPNESS], cell[IS_PANEL] = weight, sharp, 0.0
                        cell[PARENT], cell[BRANCH], cell[POINT] = i, b, x
                        cell[VARIANCE] = parent[VARIANCE] * shrink**2
                        count += 1
                        continue
                flatten(parent)
            ends = snapped(centre - half, parent, branch), snapped(centre + half, parent, branch)
            span = preimage(branch, ends[0], ends[1], row)
            span = max(span[0], reach[0]), min(span[1], reach[1])
            if span[0] < span[1]:
                first = count
                count, lost = lay_panels(parent, span, row, shift, tol, quantiles, cells, count)
                if count < 0:
                    return -1, dropped, at_edge
                dropped = max(dropped, lost)
                for j in range(first, count):
                    cells[j, PARENT], cells[j, BRANCH] = i, b
    return count, dropped, at_edge


@routine
def thin(cells: Array, total: float, tol: Tolerances, kept: Array, drawing: bool) -> int:
    """Copy the cells to `kept`, scaled to a total of 1: drop the light, merge the crowded."""
    count, scale = 0, 1.0 / total
    for i in range(len(cells)):
        cell = cells[i]
        cell[MASS] *= scale
        if cell[MASS] * cell[WEIGHT] < tol.lightest:
            continue
        fields = COEFFICIENTS
        if cell[IS_PANEL]:
            cell[COEFFICIENTS] -= math.log(total)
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


@inline
def advance(
    old: Array,
    branches: Array,
    row: Row,
    reach: tuple[float, float],
    tol: Tolerances,
    quantiles: Array,
    cells: Array,
) -> tuple[int, float, float, float]:
    """Lay the cells of the row before `old`, or of the last row if there is no `old`.

    Returns their count (-1 on overflow), their total mass, the log of its unit, and the share of it
    that lumps at the end of a branch may give. What is negligible depends on that total, so a step
    that finds far less than it expected is repeated.
    """
    nothing = stack_zeros(CELL_FIELDS)
    nothing[HALF] = math.inf
    shift, at_edge = 0.0, 0.0
    for _ in range(MAX_ATTEMPTS):
        if len(old):
            count, dropped, at_edge = pull_back(
                old, branches, row, reach, shift, tol, quantiles, cells
            )
        elif reach[0] >= reach[1]:
            break
        else:
            count, dropped = lay_panels(nothing, reach, row, shift, tol, quantiles, cells, 0)
        total = 0.0
        for i in range(count):
            total += cells[i, MASS] * cells[i, WEIGHT]
        if count < 0 or math.exp(-SURPRISE) < total < math.inf:
            return count, total, shift, at_edge / (total * math.exp(shift) if shift else total)
        if total == math.inf:
            shift += 600.0
            continue
        fall = max(math.log(total), dropped)
        if fall == -math.inf:
            break
        shift += min(fall, -1.0)
    return 0, 0.0, 0.0, at_edge and math.inf
