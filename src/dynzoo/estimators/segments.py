"""Pisarenko and Sornette's estimator: the mean of maximum likelihood fits to short segments."""

from dataclasses import replace
from typing import Any

import numpy as np

from dynzoo.arguments import check_count
from dynzoo.estimators.descent import descend_around, weakest_direction
from dynzoo.estimators.estimate import Estimate, conclude
from dynzoo.estimators.problem import Priors, as_problem
from dynzoo.estimators.windows import default_rows, pilot, windows_of
from dynzoo.systems import Flow, Map

HELD_BACK = 0.4  # if the true value is on the edge, half of the segments are


def pisarenko_sornette(
    system: Map | Flow,
    y: Any,
    *,
    length: int | None = None,
    priors: Priors = None,
    covariates: Any = None,
) -> Estimate:
    """Fit the parameters and a first state to each segment, and average the parameters.

    The bias of one short segment stays, however many are averaged.

    Parameters
    ----------
    system, y, priors, covariates
        As for `one_step`. Segments with too few values are left out.
    length
        The rows in a segment. By default it has three values for each unknown.

    Returns
    -------
    Estimate
        With the free parameters and ``sigma``.

    Examples
    --------
    >>> import dynzoo as dz
    >>> data = dz.simulate(dz.systems.quadratic, {"a": 1.8, "sigma": 0.05}, n=500, random_seed=1)
    >>> round(dz.estimators.pisarenko_sornette(dz.systems.quadratic, data["y"]).params["a"], 1)
    1.8
    """
    problem = as_problem(system, y, priors, covariates)
    moving, columns = np.append(problem.free_params, problem.states), len(problem.weights)
    if length is None:
        length = max(-(-3 * len(moving) // columns), 2 * default_rows(problem))
    length = check_count(length, "length", max(len(moving) // columns + 1, 2))
    windows = windows_of(problem, length, stride=length)
    values = np.isfinite(windows.stretches.data).sum(axis=(1, 2))
    if not len(usable := np.flatnonzero(values > len(moving))):
        raise ValueError(
            f"No segment of {length} rows has more than {len(moving)} values. Raise length."
        )
    start = pilot(problem)
    points = windows.fit_states(start.point)[usable]
    segments = replace(windows.stretches[usable], moving=moving)
    points, costs = descend_around(
        segments, points, weakest_direction(segments, points, start.noise)
    )
    problems = list(start.problems)
    if (escaped := np.isinf(costs)).any():
        problems.append(f"the orbit escaped in {escaped.sum()} of {len(costs)} segments")
    held = ((points <= problem.low) | (points >= problem.high)).mean(axis=0)
    problems += [
        f"{problem.names[i]} is at the edge of its prior in {held[i]:.0%} of the segments"
        for i in problem.free_params
        if held[i] > HELD_BACK
    ]
    noise = np.sqrt(costs.sum() / np.sum(values[usable] - len(moving)))
    params = problem.named(points.mean(axis=0), problem.free_params) | problem.noise_params(noise)
    return conclude("pisarenko_sornette", params, costs.sum(), problems, start.undetermined)
