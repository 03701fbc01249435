"""Drive the system with the data, and fit the parameters at which it predicts them best.

Before each step, every observed state moves a share ``gain`` of the way to its observation. The
driven system forgets its first state, which makes the cost smooth even under chaos.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from dynzoo.arguments import check_finite
from dynzoo.estimators.descent import Stretches, descend
from dynzoo.estimators.estimate import Estimate, conclude
from dynzoo.estimators.minimum import judge
from dynzoo.estimators.orbits import follow
from dynzoo.estimators.problem import Priors, as_problem
from dynzoo.estimators.whole_orbit import ORIGIN, first_candidates
from dynzoo.systems import Flow, Map

GAINS = 0.75 ** np.arange(12)
CANDIDATES, FIRST_ROWS, TUNING_ROWS = 12, 300, 5000
RUNAWAY = 1e3  # the growth of an error in the first state, if the system is not synchronised


def synchronisation(
    system: Map | Flow,
    y: Any,
    *,
    gain: float | None = None,
    priors: Priors = None,
    covariates: Any = None,
) -> Estimate:
    """Minimise the squared errors with which a system that the data drive predicts each row.

    It is exact without noise. Noise in the data enters the driven states, and leaves a bias.

    Parameters
    ----------
    system
        A `Map` or a `Flow` that observes at least one state as it is.
    y, priors, covariates
        As for `one_step`. In a gap the system runs freely.
    gain
        Above 0 and at most 1. By default it is lowered from 1 while the predictions improve.

    Returns
    -------
    Estimate
        With the free parameters, and the predicted `states`.

    Examples
    --------
    >>> import dynzoo as dz
    >>> y = dz.simulate(dz.systems.quadratic, {"a": 1.85}, n=100, random_seed=1)["y"]
    >>> round(dz.estimators.synchronisation(dz.systems.quadratic, y, gain=0.8).params["a"], 6)
    1.85
    """
    if gain is not None and (np.ndim(check_finite(gain, "gain")) or not 0 < gain <= 1):
        raise ValueError(f"gain must be above 0 and at most 1, not {gain}.")
    problem = as_problem(system, y, priors, covariates)
    if np.isnan(problem.shown).all():
        raise ValueError(
            f"y shows none of the states {list(system.states)} as it is, so it cannot drive them. "
            "Write the system in its observed quantity, or use nakamura."
        )
    rows, seen = len(problem.y), np.flatnonzero(np.isfinite(problem.shown).any(axis=1))
    first, tuning = (seen[min(most, len(seen)) - 1] + 1 for most in (FIRST_ROWS, TUNING_ROWS))
    driven = Stretches(problem, ORIGIN, first, problem.free, gain=1.0)
    points, costs = descend(
        driven[np.zeros(CANDIDATES, int)], first_candidates(problem, CANDIDATES)
    )
    point, least = points[[costs.argmin()]], np.inf
    for each in GAINS if gain is None else [*GAINS[gain < GAINS], gain]:
        moved, cost = descend(replace(driven, rows=tuning, gain=each), point)
        if gain is None and not cost[0] < least - problem.least_noise**2:
            break
        point, least, driven = moved, cost[0], replace(driven, gain=each)
    driven = replace(driven, rows=rows)
    point = descend(driven, point)[0]
    residuals, slopes = (each[0] for each in driven.residuals(point))
    freedom = int(np.isfinite(problem.y).sum()) - len(problem.free)
    best = judge(problem, point[0], problem.free, (residuals, slopes), freedom)
    memory = slopes[len(slopes) // 2 :, problem.states] * problem.spread[problem.states]
    if not np.abs(memory).max() < RUNAWAY * problem.scale:
        best.problems.append(
            f"the system does not synchronise with the data at gain {driven.gain:g}"
        )
    params = problem.named(best.point, problem.free_params)
    states = problem.as_states(follow(problem, point, ORIGIN, rows, gain=driven.gain).states[0])
    undetermined = [name for name in best.undetermined if name in params]
    return conclude("synchronisation", params, best.cost, best.problems, undetermined, states)
