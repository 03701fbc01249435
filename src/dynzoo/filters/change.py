"""Any filter, summed over the row at which its parameters change.

Theta holds the inner filter's theta before the change, the same after it, and then the first and
the last row that may be the first of the new regime. All those rows are equally likely.

Over hidden states every candidate takes a pass of its own, so the cost is quadratic in the rows. A
cheap filter screens them, and only those that matter get the inner filter and its gradient.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dynzoo.filters import kalman, mixture, transitions
from dynzoo.filters.contract import Method
from dynzoo.filters.linear_system import block_size, leads_on
from dynzoo.filters.moments import unscented
from dynzoo.filters.observation import any_observed, rows_in_use
from dynzoo.filters.transitions import add_steps
from dynzoo.filters.transitions import terms as step_terms
from dynzoo.jit import Array, allocating, blank, inline, routine

LINEAR = blank("LINEAR")
SCREEN_ONLY = blank("SCREEN_ONLY")  # whether the inner filter is its own screen
source_of = blank("source_of")  # where in theta an entry of the inner filter's comes from
screen = blank("screen")
inner_likelihood, inner_terms = blank("inner_likelihood"), blank("inner_terms")
inner_draw, inner_simulate = blank("inner_draw"), blank("inner_simulate")
inner_replicate, inner_ranks = blank("inner_replicate"), blank("inner_ranks")
# (theta, y, inputs, table, accuracy, seed, gradient) -> log p(y, change) for each candidate
weigh = blank("weigh")

DEPTH = 14.0  # nats below the best at which a screened candidate is dropped, for each level


@inline
def candidates(theta: Array) -> tuple[int, int]:
    return int(theta[len(theta) - 2]), int(theta[len(theta) - 1])


@inline
def as_it_is(theta: Array, table: Array, change: int, j: int) -> int:
    """A map's or a flow's kernels read both regimes themselves."""
    return j


@inline
def by_row(theta: Array, table: Array, change: int, j: int) -> int:
    """A linear system's varying entries come from the regime of the row that they produce."""
    if j < block_size():
        return j
    row, entry = divmod(j - block_size(), len(table) - 1)
    return j + (len(theta) // 2 - 1) * (row + leads_on(int(table[1 + entry, 0])) >= change)


@allocating
def compose(theta: Array, table: Array, change: int) -> Array:
    """The inner filter's theta for one candidate."""
    inner = np.empty(len(theta) // 2 - 1 if LINEAR else len(theta) - 1)
    for j in range(len(inner)):
        inner[j] = theta[source_of(theta, table, change, j)]
    if not LINEAR:
        inner[len(inner) - 1] = change
    return inner


@routine
def log_sum(values: Array) -> float:
    best, total = -math.inf, 0.0
    for value in values:
        best = value if not value <= best and best == best else best
    for value in values:
        total += math.exp(value - best)
    return best + math.log(total) if best > -math.inf else best


@allocating
def by_unscented(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    return unscented(theta, y[: rows_in_use(y)], inputs, table, 0, out)


@allocating
def by_passes(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, gradient: Array
) -> Array:
    """Candidates past the last row are all alike, and share a pass."""
    first, last = candidates(theta)
    logs, none, prior = np.empty(last + 1 - first), gradient[:0], math.log(last + 1 - first)
    distinct, best = min(len(logs), max(len(y) + 2 - first, 1)), -math.inf
    for i in range(distinct):
        inner = compose(theta, table, first + i)
        logs[i] = screen(inner, y, inputs, table, accuracy, seed, none)
        best = logs[i] if logs[i] > best else best
    for i in range(len(logs)):
        if i >= distinct:
            logs[i] = logs[i - 1]
        elif not SCREEN_ONLY and logs[i] < best - DEPTH * (1 + accuracy):
            logs[i] = -math.inf
        elif not SCREEN_ONLY:
            inner = compose(theta, table, first + i)
            logs[i] = inner_likelihood(inner, y, inputs, table, accuracy, seed, none)
    total = log_sum(logs)
    for i in range(len(logs) * (len(gradient) > 0)):
        if logs[i] > total - DEPTH:
            inner = compose(theta, table, first + i)
            slopes, share = np.zeros(len(inner)), math.exp(logs[i] - total)
            inner_likelihood(inner, y, inputs, table, accuracy, seed, slopes)
            for j in range(len(inner)):
                gradient[source_of(theta, table, first + i, j)] += share * slopes[j]
    for i in range(len(logs)):
        logs[i] -= prior
    return logs


@allocating
def by_steps(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, gradient: Array
) -> Array:
    """With every state seen, two passes and running sums serve all candidates."""
    (first, last), size, seen = candidates(theta), len(theta) // 2 - 1, y[: rows_in_use(y)]
    rows, none = max(len(y), last + 1), gradient[:0]
    before, after, logs = np.zeros(rows + 1), np.zeros(rows + 1), np.empty(last + 1 - first)
    old = step_terms(theta[:size], seen, inputs, table, accuracy, seed, before)
    new = add_steps(theta[size : 2 * size], seen, inputs, accuracy, after, none, none)
    before[0] += math.nan if math.isnan(old) or math.isnan(new) else 0.0
    for k in range(1, rows):
        before[k] += before[k - 1]
        after[rows - k] += after[rows + 1 - k]
    for i in range(len(logs)):
        logs[i] = before[first + i - 1] + after[first + i] - math.log(len(logs))
    if len(gradient):
        changed_by(logs, first, after)
        for k in range(rows):
            before[k] = 1.0 - after[k]
        add_steps(theta[:size], seen, inputs, accuracy, none, before, gradient)
        add_steps(theta[size : 2 * size], seen, inputs, accuracy, none, after, gradient[size:])
    return logs


@routine
def changed_by(logs: Array, first: int, out: Array) -> None:
    """For each row, the probability that it lies in the new regime."""
    total, share = log_sum(logs), 0.0
    for k in range(len(out)):
        if 0 <= k - first < len(logs):
            share += math.exp(logs[k - first] - total)
        out[k] = min(share, 1.0)


@allocating
def likelihood(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    return log_sum(weigh(theta, y, inputs, table, accuracy, seed, out))


@allocating
def terms(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    first, last = candidates(theta)
    prefixes, pair = np.full(len(y), -math.inf), np.empty(2)
    for change in range(first, last + 1):
        own, total = np.zeros(len(y)), -math.log(last + 1 - first)
        # A filter stops at the row that it finds impossible. A linear one adds to its terms.
        for k in range(0 if LINEAR else len(y)):
            own[k] = -math.inf if any_observed(y[k]) else 0.0
        value = inner_terms(compose(theta, table, change), y, inputs, table, accuracy, seed, own)
        total = total if value > -math.inf or not LINEAR else value
        for k in range(len(y)):
            total += own[k]
            pair[0], pair[1] = prefixes[k], total
            prefixes[k] = log_sum(pair)
    for k in range(len(y)):
        out[k] = prefixes[k] - (prefixes[k - 1] if k else 0.0)
    return prefixes[len(y) - 1]


@allocating
def marginals(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    logs, shares = weigh(theta, y, inputs, table, accuracy, seed, out[:0]), np.empty(len(y))
    changed_by(logs, candidates(theta)[0], shares)
    for k in range(len(y)):
        out[2 * k], out[2 * k + 1] = 1.0 - shares[k], shares[k]
    return log_sum(logs)


@allocating
def given_data(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int
) -> Array:
    """The inner theta at a change that is drawn given the data."""
    logs, (first, last) = (
        weigh(theta, y, inputs, table, accuracy, seed, theta[:0]),
        candidates(theta),
    )
    np.random.seed(seed)
    shares, mark = np.empty(last + 1), np.random.random()
    changed_by(logs, first, shares)
    while first < last and shares[first] <= mark:
        first += 1
    return compose(theta, table, first)


@allocating
def draw(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    inner = given_data(theta, y, inputs, table, accuracy, seed)
    return inner_draw(inner, y, inputs, table, accuracy, np.random.randint(2**31), out)


@allocating
def ranks(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    inner = given_data(theta, y, inputs, table, accuracy, seed)
    return inner_ranks(inner, y, inputs, table, accuracy, seed, out)


@allocating
def simulate(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    np.random.seed(seed)
    first, last = candidates(theta)
    inner = compose(theta, table, np.random.randint(first, last + 1))
    return inner_simulate(inner, y, inputs, table, accuracy, np.random.randint(2**31), out)


@allocating
def replicate(
    theta: Array, y: Array, inputs: Array, table: Array, accuracy: int, seed: int, out: Array
) -> float:
    """For rows after the last candidate, as a forecast's are."""
    inner = compose(theta, table, candidates(theta)[1])
    return inner_replicate(inner, y, inputs, table, accuracy, seed, out)


def summed_over_change(inner: Method) -> Method:
    """The method for a change point, from the one that would serve without it."""
    linear = inner.likelihood is kalman.likelihood
    by_sums = inner.likelihood is transitions.likelihood
    names = "likelihood", "terms", "draw", "simulate", "replicate", "ranks"
    parts: dict[str, Any] = {f"inner_{name}": getattr(inner, name) for name in names}
    parts["weigh"] = by_steps if by_sums else by_passes
    parts["SCREEN_ONLY"] = alone = linear or inner.one_pass is unscented
    parts["screen"] = inner.likelihood if alone else by_unscented
    parts["source_of"], parts["LINEAR"] = by_row if linear else as_it_is, linear
    parts["inner_ranks"] = inner.ranks or mixture.ranks
    return replace(
        inner,
        likelihood=likelihood,
        terms=terms,
        draw=draw,
        simulate=simulate,
        replicate=replicate,
        ranks=ranks,
        marginals=marginals,
        differentiable=inner.differentiable and inner.exact,
        draws_tail=False,
        parts=tuple(parts.items()),
        guide=inner.guide and summed_over_change(inner.guide),
        judges=tuple(map(summed_over_change, inner.judges)),
    )
