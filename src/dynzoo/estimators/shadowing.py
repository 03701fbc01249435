"""Choose the parameters whose orbits stay within the noise of the data for longest."""

from typing import Any

import numpy as np

from dynzoo.arguments import check_finite
from dynzoo.estimators.alternation import denoised
from dynzoo.estimators.estimate import Estimate, conclude
from dynzoo.estimators.minimum import evolve, on_edge, scatter
from dynzoo.estimators.orbits import follow, with_states
from dynzoo.estimators.problem import Priors, Problem, as_problem
from dynzoo.estimators.pseudo_orbit import relax
from dynzoo.estimators.windows import default_rows, pilot
from dynzoo.jit import Array
from dynzoo.systems import Flow, Map

SOFT, STIFF, ITERATIONS = 100.0, 1e4, 3  # of the noise reduction: once, and for each candidate
LAUNCHES, STRIDE = 500, 8  # an orbit starts at every row, or at every few rows of a long series
BLOCK, BLOCKS = 16, 16  # rows that orbits advance at a time, and how often at most
MEMBERS, AGREEMENT = 8, 0.01  # for each parameter; in the log of the mean time


def shadowing_time(
    system: Map | Flow,
    y: Any,
    *,
    radius: float = 3.5,
    priors: Priors = None,
    covariates: Any = None,
) -> Estimate:
    """Maximise the mean number of rows for which orbits from denoised states follow the data.

    Parameters
    ----------
    system, y, priors, covariates
        As for `one_step`. Gaps may be anywhere.
    radius
        In sigmas: an orbit is lost at its first residual beyond this. ``sigma`` comes from total
        least squares unless `priors` fixes it.

    Returns
    -------
    Estimate
        With the free parameters. Its `cost` is the mean shadowing time, negated.

    Examples
    --------
    >>> import dynzoo as dz
    >>> data = dz.simulate(dz.systems.quadratic, {"a": 1.8, "sigma": 0.05}, n=300, random_seed=1)
    >>> round(dz.estimators.shadowing_time(dz.systems.quadratic, data["y"]).params["a"], 1)
    1.8
    """
    if np.ndim(check_finite(radius, "radius")) or radius <= 0:
        raise ValueError(f"radius must be a number of sigmas above 0, not {radius}.")
    problem = as_problem(system, y, priors, covariates)
    start, moving = pilot(problem), problem.free_params
    noise = problem.known_noise() or max(np.nan_to_num(start.noise), problem.least_noise)
    point, states = start.point.copy(), denoised(problem, start.point, SOFT).states

    def cost(member: Array) -> float:
        point[moving] = member
        launches = relax(problem, point, states, STIFF, ITERATIONS).states
        return -np.log1p(mean_time(problem, point, launches, radius * noise))

    low, high = problem.low[moving], problem.high[moving]
    width = (4 * start.errors + noise / problem.scale * problem.spread / 3)[moving]
    members, costs, done = evolve(
        lambda many: np.array([cost(each) for each in many]),
        scatter(start.point[moving], width, low, high, MEMBERS * len(moving)),
        low,
        high,
        AGREEMENT,
    )
    point[moving], time = members[0], np.expm1(-costs[0])
    problems = on_edge(problem, point, moving) + ["the search did not settle"] * (not done)
    if time < min(2 * default_rows(problem), len(states) / 4):
        problems.append(
            f"orbits follow the data for only {time:.1f} rows, so check sigma and radius"
        )
    if radius * noise > np.nanmax(np.abs(problem.y - np.nanmean(problem.y, 0)) * problem.weights):
        problems.append("a constant would stay within this radius of the data, so lower it")
    params = problem.named(point, moving)
    return conclude("shadowing_time", params, -time, problems, start.undetermined)


def mean_time(problem: Problem, point: Array, states: Array, distance: float) -> float:
    """The mean number of rows before an orbit from `states` is `distance` from the data."""
    starts = np.arange(0, len(states), np.clip(len(states) // LAUNCHES, 1, STRIDE))
    y = np.vstack([problem.y, np.full((BLOCK + 1, problem.y.shape[1]), np.inf)])
    points, count, total = with_states(point, states[starts]), len(starts), 0
    for _ in range(BLOCKS):
        orbits = follow(problem, points, starts, BLOCK + 1)
        data = y[starts[:, None] + np.arange(BLOCK)]
        near = np.abs(orbits.observed[:, :BLOCK] - data) * problem.weights <= distance
        kept = np.logical_and.accumulate((near | np.isnan(data)).all(axis=2), axis=1)
        total += kept.sum()
        if not (alive := kept[:, -1]).any():
            break
        points, starts = with_states(point, orbits.states[alive, BLOCK]), starts[alive] + BLOCK
    return total / count
