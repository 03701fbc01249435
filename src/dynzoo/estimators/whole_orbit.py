"""Fit one orbit to all the data, over the parameters and the first state.

The cost has more false minima with every row, so rows are added a few at a time: only as many as
the fit so far can predict. Under chaos the valley narrows exponentially, until float64 cannot
follow it.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import fdtri

from dynzoo.estimators.descent import Stretches, descend, solve_damped
from dynzoo.estimators.estimate import Estimate, conclude
from dynzoo.estimators.minimum import Minimum, judge
from dynzoo.estimators.orbits import follow
from dynzoo.estimators.problem import Priors, Problem, as_problem
from dynzoo.estimators.windows import default_rows, windows_of
from dynzoo.jit import Array, Indices
from dynzoo.systems import Flow, Map

CANDIDATES, KEPT = 48, 24
RIVALS = np.array([1.5, 3.0, 6.0])  # standard errors from a candidate, to either side of it
LAST_ROUNDS = 4  # on all the rows of a short series, where no later row will expose a false minimum
PREDICTABLE = 0.5  # of the data's spread: the standard error up to which a row may be added
LEAST_GROWTH = 16  # a stage adds at least the rows so far over this
HOPELESS = 60.0  # in noise variances: a candidate this far behind never catches up
SHARPEST = 1e9  # the growth of an error in the first state at which steps stop making progress
WORSE, CHANCE = 1.5, 1e-4  # an orbit's noise against that of its pieces
REWEIGHTINGS, SAME_WEIGHTS = 50, 1e-5
ORIGIN = np.zeros(1, int)


def least_squares(
    system: Map | Flow, y: Any, *, priors: Priors = None, covariates: Any = None
) -> Estimate:
    """Minimise the sum of ``|y[k] - observe(x[k])|**2`` over the parameters and the first state.

    Beyond some 25 chaotic rows no search finds the minimum, and the result says so.

    Parameters
    ----------
    system, y, priors, covariates
        As for `one_step`. Gaps may be anywhere.

    Returns
    -------
    Estimate
        With the free parameters and first states, and the orbit as `states`.

    Examples
    --------
    >>> import dynzoo as dz
    >>> y = dz.simulate(dz.systems.quadratic, {"a": 1.8, "x": 0.3}, n=12)["y"]
    >>> estimate = dz.estimators.least_squares(dz.systems.quadratic, y)
    >>> {name: round(value, 6) for name, value in estimate.params.items()}
    {'a': 1.8, 'x': 0.3}
    """
    problem = as_problem(system, y, priors, covariates, first_state=True)
    best = _judged(problem, *_search(problem))
    params = problem.named(best.point, problem.free)
    states = problem.as_states(follow(problem, best.point[None], ORIGIN, len(problem.y)).states[0])
    return conclude("least_squares", params, best.cost, best.problems, best.undetermined, states)


def maximum_likelihood(
    system: Map | Flow, y: Any, *, priors: Priors = None, covariates: Any = None
) -> Estimate:
    """Maximise the Gaussian likelihood of one orbit, with a ``sigma`` for each column.

    With one column the orbit is that of `least_squares`, whose arguments and limits it shares.

    Returns
    -------
    Estimate
        With ``sigma`` too. Its `cost` is the negative log-likelihood.

    Examples
    --------
    >>> import dynzoo as dz
    >>> data = dz.simulate(dz.systems.logistic, {"r": 3.2, "sigma": 0.02}, n=500, random_seed=1)
    >>> estimate = dz.estimators.maximum_likelihood(dz.systems.logistic, data["y"])
    >>> round(estimate.params["r"], 1), round(estimate.params["sigma"], 2)
    (3.2, 0.02)
    """
    problem = as_problem(system, y, priors, covariates, first_state=True)
    if empty := [
        c for c, v in zip(problem.series.columns, problem.y.T, strict=True) if np.isnan(v).all()
    ]:
        raise ValueError(
            f"The columns {empty} of y hold no value, and so no sigma. Use least_squares."
        )
    if problem.sigma is None:
        problem = replace(problem, weights=1 / problem.series.scale)
    point, rows = _search(problem)
    settled = False
    for _ in range(REWEIGHTINGS):
        orbit = follow(problem, point[None], ORIGIN, len(problem.y))
        errors = (orbit.observed[0] - problem.y)[:rows]
        squares = np.ma.masked_invalid(errors**2).mean(axis=0).filled(np.inf)
        sigma = np.sqrt(squares).clip(problem.least_noise / problem.weights / 1e6, 1e100)
        sigma = sigma if problem.sigma is None else problem.sigma
        if settled := bool(np.ptp(np.log(sigma * problem.weights)) < SAME_WEIGHTS):
            break
        problem = replace(problem, weights=1 / sigma)
        point = descend(_stretch(problem, rows), point[None])[0][0]
    best = _judged(problem, point, rows)
    cost = np.nansum(0.5 * (errors / sigma) ** 2 + np.log(np.sqrt(2 * np.pi) * sigma))
    return conclude(
        "maximum_likelihood",
        problem.named(point, problem.free) | problem.noise_params(sigma[0] * problem.weights[0]),
        cost,
        best.problems + ["the columns' sigmas did not settle"] * (not settled),
        best.undetermined,
        problem.as_states(orbit.states[0]),
    )


def first_candidates(problem: Problem, count: int) -> Array:
    """Draws from the priors, half of them starting where the first row shows."""
    points, shown = problem.draws[:count].copy(), problem.shown[0]
    states = points[::2, problem.states]
    points[::2, problem.states] = np.where(np.isnan(shown), states, shown)
    return points.clip(problem.low, problem.high)


def worse_than_pieces(problem: Problem, noise: float, freedom: int, point: Array) -> bool:
    """Whether short orbits with the parameters of `point` fit far better than one long orbit."""
    try:
        pieces = windows_of(problem, rows := default_rows(problem), stride=rows).head(500)
    except ValueError:  # too few rows to tell
        return False
    variance = max(pieces.cost(point) / pieces.freedom, problem.least_noise**2)
    return bool(noise**2 > variance * max(WORSE**2, fdtri(freedom, pieces.freedom, 1 - CHANCE)))


def _stretch(problem: Problem, rows: int, count: int = 1) -> Stretches:
    starts: Indices = np.zeros(count, int)
    return Stretches(problem, starts, rows, problem.free, bounded=True)


def _search(problem: Problem) -> tuple[Array, int]:
    """The best point, and the number of rows that it could be fitted to."""
    values = np.isfinite(problem.y).sum(axis=1).cumsum()
    rows = min(int(np.searchsorted(values, len(problem.free) + 2)) + 1, len(values))
    points, rng = first_candidates(problem, CANDIDATES), np.random.default_rng(0)
    rounds = LAST_ROUNDS if len(values) < CANDIDATES else 1
    while True:
        points, costs = descend(_stretch(problem, rows, len(points)), points)
        order = np.argsort(costs)
        points, costs = points[order], costs[order]
        rounds -= rows == len(values)
        if not rounds or costs[0] == np.inf:
            return points[0], rows
        variance = max(costs[0] / (values[rows - 1] - len(problem.free)), problem.least_noise**2)
        with np.errstate(invalid="ignore"):
            distinct = np.diff(costs, prepend=-np.inf) > 1e-3 * variance
        hopeful = (costs < costs[0] + HOPELESS * variance) | (rows < CANDIDATES)
        points = points[distinct & hopeful][:KEPT]
        ahead, growth = _horizon(problem, points[0], rows, variance)
        if growth > SHARPEST:
            return points[0], rows
        if ahead < min(2 * rows, len(values)) or rows < CANDIDATES:
            points = np.vstack([points, _rivals(problem, points, rows, variance, rng)])
        rows = ahead


def _rivals(
    problem: Problem, points: Array, rows: int, variance: float, rng: np.random.Generator
) -> Array:
    """Points around the candidates. Where an orbit passes near a fold, they find its other side."""
    slopes = _stretch(problem, rows, len(points)).residuals(points)[1][..., problem.free]
    noise = np.sqrt(variance) * rng.standard_normal((*slopes.shape[:2], len(RIVALS))) * RIVALS
    shifts = np.zeros((len(points), len(RIVALS), points.shape[1]))
    shifts[..., problem.free] = solve_damped(slopes.mT @ slopes, slopes.mT @ noise).mT
    return np.vstack([*(points[:, None] + shifts), *(points[:, None] - shifts)])


def _horizon(problem: Problem, point: Array, rows: int, variance: float) -> tuple[int, float]:
    """The rows that a fit to the first `rows` predicts, and its largest slope within those."""
    most, columns = min(2 * rows, len(problem.y)), len(problem.weights)
    slopes = _stretch(problem, most).residuals(point[None])[1][0][:, problem.free]
    known, new = slopes[: rows * columns], slopes[rows * columns :]
    with np.errstate(invalid="ignore", over="ignore"):
        leverage = np.einsum("mi,im->m", new, solve_damped((known.T @ known)[None], new.T[None])[0])
        sure = variance * leverage < (PREDICTABLE * problem.scale) ** 2
    ahead = max(int(np.argmin(np.append(sure, False))) // columns, 1 + rows // LEAST_GROWTH)
    growth = np.abs(known * problem.spread[problem.free]).max() / problem.scale
    return min(rows + ahead, most), float(growth)


def _judged(problem: Problem, point: Array, rows: int) -> Minimum:
    residuals, slopes = _stretch(problem, rows).residuals(point[None])
    freedom = int(np.isfinite(problem.y[:rows]).sum()) - len(problem.free)
    best = judge(problem, point, problem.free, (residuals[0], slopes[0]), freedom)
    if rows < len(problem.y) and np.isfinite(best.cost):
        lost = (
            f"the orbit is too sensitive to follow beyond row {rows} of {len(problem.y)}, and "
            "the later rows were not used; try marginal_likelihood or total_least_squares"
        )
        return replace(best, problems=[lost])
    if worse_than_pieces(problem, best.noise, freedom, point):
        best.problems.append(
            "one orbit fits far worse than short pieces do, so this is a false minimum or the "
            "dynamics are noisy"
        )
    return best
