"""Minimise a cost over the parameters, and judge the minimum that was found."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import optimize

from dynzoo.estimators.problem import Problem
from dynzoo.jit import Array, Indices

EVALUATIONS = 60
UNSETTLED = 0.25  # in squared standard errors: how far a further step may promise to go
UNDETERMINED = 3.0  # a standard error of this many prior spreads covers a uniform prior
EDGE = 1e-3  # of a prior's spread
MISFIT = 1.5  # residuals this many times as wide as the data
GENERATIONS = 150

# From a point to residuals (values,) and their slopes (values, point).
type Residuals = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Minimum:
    point: Array
    cost: float  # the sum of squares
    noise: float  # the residuals' sd
    errors: Array  # (point,) rough standard errors, for placing further searches
    problems: list[str]
    undetermined: list[str]


def polish(problem: Problem, residuals: Residuals, point: Array, moving: Indices) -> Array:
    """The nearest least-squares minimum within the priors' supports."""
    spread, first = problem.spread[moving], point[moving]
    low, high = problem.low[moving], problem.high[moving]

    def placed(z: Array) -> Array:
        moved = point.copy()
        moved[moving] = (first + spread * (z - 1)).clip(low, high)
        return moved

    @lru_cache(maxsize=1)
    def evaluate(key: bytes) -> tuple[Array, Array]:
        values, slopes = residuals(placed(np.frombuffer(key)))
        return values / problem.scale, slopes[:, moving] * spread / problem.scale

    # SciPy's first trust region is as wide as the start is long, so the start is all ones.
    ones = np.ones(len(moving))
    if not np.isfinite(values := evaluate(ones.tobytes())[0]).all():
        return point
    result = optimize.least_squares(
        lambda z: evaluate(z.tobytes())[0],
        ones,
        lambda z: evaluate(z.tobytes())[1],
        [1 + (end - first) / spread for end in (low, high)],
        ftol=1e-3 / len(values),
        gtol=1e-14,
        max_nfev=EVALUATIONS,
    )
    return placed(result.x)


def judge(
    problem: Problem,
    point: Array,
    moving: Indices,
    fitted: tuple[Array, Array],
    freedom: int,
    overlap: float = 1.0,
) -> Minimum:
    """Check residuals and slopes at a supposed minimum, with this many degrees of `freedom`.

    Each value of the data enters `overlap` of the residuals.
    """
    residuals, errors = fitted[0], np.zeros(len(point))
    spread = np.maximum(problem.spread, np.abs(point - problem.centre))[moving]
    slopes, names = fitted[1][:, moving] * spread, np.array(problem.names)[moving]
    if not (np.isfinite(residuals).all() and np.isfinite(slopes).all()):
        lost = ["every orbit that was tried escaped"]
        return Minimum(point, np.inf, np.nan, errors, lost, names.tolist())
    cost = float(residuals @ residuals)
    noise = np.sqrt(cost / max(freedom, 1))
    least = max(noise, problem.least_noise) * np.sqrt(overlap)
    left, sizes, right = np.linalg.svd(slopes / least, full_matrices=False)
    relative = np.linalg.norm(right / sizes.clip(min=1e-100)[:, None], axis=0)
    # Rounding leaks a flat direction into every entry, so only those with a part in it are blamed.
    flat = sizes < 1 / UNDETERMINED
    undetermined = (relative > UNDETERMINED) & (np.linalg.norm(right[flat], axis=0) > 1e-3)
    errors[moving] = spread * relative.clip(max=1.0)
    problems = []
    if np.sum((residuals @ left[:, ~flat] / least) ** 2) > UNSETTLED:
        problems = on_edge(problem, point, moving) or ["the search stopped short of a minimum"]
    if noise > MISFIT * problem.scale:
        problems.append("the system explains less than a constant would, so check the data's units")
    return Minimum(point, cost, noise, errors, problems, names[undetermined].tolist())


def on_edge(problem: Problem, point: Array, moving: Indices) -> list[str]:
    """A problem for each entry that its prior's support holds back."""
    margin = EDGE * np.minimum(problem.spread, np.abs(point - problem.centre))
    edge = np.minimum(point - problem.low, problem.high - point) <= margin
    return [
        f"{problem.names[i]} = {point[i]:.6g} is at the edge of its prior, which you can widen"
        for i in moving
        if edge[i]
    ]


def evolve(
    costs: Callable[[Array], Array], population: Array, low: Array, high: Array, tolerance: float
) -> tuple[Array, Array, bool]:
    """Differential evolution, for a cost with steps or spikes, until the members' costs agree.

    `costs` takes `(count, size)`. Returns the members and their costs, best first, and success.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        result = optimize.differential_evolution(
            lambda members: np.nan_to_num(costs(members.T), nan=np.inf, posinf=np.inf),
            optimize.Bounds(low, high),
            strategy="randtobest1bin",
            maxiter=GENERATIONS,
            tol=0,
            atol=tolerance,
            recombination=0.9,
            rng=0,
            polish=False,
            init=population.clip(low, high),
            updating="deferred",
            vectorized=True,
        )
    order = np.argsort(result.population_energies)
    return result.population[order], result.population_energies[order], bool(result.success)


def scatter(centre: Array, width: Array, low: Array, high: Array, count: int) -> Array:
    """`centre`, and others spread evenly over the part of centre ± width that is in bounds."""
    lower, upper = np.maximum(centre - width, low), np.minimum(centre + width, high)
    shares = np.random.default_rng(0).permuted(
        np.tile((np.arange(count - 1) + 0.5) / (count - 1), (len(centre), 1)), axis=1
    )
    return np.vstack([centre, lower + shares.T * (upper - lower)])
