"""The textbook state space model, in which every state is a variable for the sampler."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.graph import vectorize_graph

from dynzoo.distribution import SeriesRV, add_observed
from dynzoo.filters.contract import Filter
from dynzoo.filters.families import NORMAL
from dynzoo.filters.orbit import DIRECT
from dynzoo.plans.plan import Plan
from dynzoo.systems import Map


class PathRV(SeriesRV):
    """The states `(rows - 1, states)` after the first row."""

    _print_name = ("NoisyOrbit", r"\operatorname{NoisyOrbit}")


@_logprob.register(PathRV)
def _path_logprob(
    op: PathRV, values: list[Any], _rng: Any, theta: Any, inputs: Any, *_: Any, **__: Any
) -> Any:
    system, (path,) = op.filter.system, values
    count = len(system.states)
    before = pt.concatenate([theta[None, -count:], path[:-1]])
    means = _over_rows(system, system.dynamics, before, theta, inputs[:-1])
    return pm.logp(pm.Normal.dist(means, theta[-2 * count : -count]), path).sum()


@_support_point.register(PathRV)
def _path_start(op: PathRV, path: Any, _rng: Any, theta: Any, inputs: Any, *_: Any) -> Any:
    count = len(op.filter.system.states)
    return pt.broadcast_to(theta[-count:], (inputs.shape[0] - 1, count))


def build_latent(plan: Plan) -> pm.Model:
    """Add the priors, the later states as `path`, and `y` given the states."""
    system, series = plan.system, plan.series
    if not isinstance(system, Map) or system.noise != "normal" or plan.family != NORMAL:
        raise ValueError('method="latent" is for a map whose noises are both normal.')
    if len(series.values) < 2:
        raise ValueError('method="latent" needs at least two rows.')
    model, values = plan.start()
    theta, inputs = system.theta(values), pytensor.shared(series.inputs)
    columns, count = len(series.columns), len(system.states)
    later = (slice(1, None), slice(columns, None))
    path = PathRV.build(Filter(DIRECT, system), theta, inputs, pt.constant(np.empty((0, 2))), later)
    coords = {
        model.name_for("later_time"): series.times[1:],
        model.name_for("state"): list(system.states),
    }
    model.add_coords(coords)
    model.register_rv(path, "path", dims=tuple(coords), initval=_guess(system, series.values))
    states = pt.concatenate([theta[None, -count:], path])
    means = _over_rows(system, system.observed, states, theta, inputs)
    seen = pm.CustomDist.dist(
        means if columns > 1 else means[:, 0],
        values["sigma"],
        dist=_normal,
        logp=_normal_with_gaps,
        class_name="Normal",
    )
    add_observed(model, seen, series)
    return model


def _over_rows(system: Map, outputs: list[Any], states: Any, theta: Any, inputs: Any) -> Any:
    """The system's scalar graphs for every row at once, as `(rows, outputs)`."""
    swaps = {system.symbols[name]: theta[i] for i, name in enumerate(system.params)}
    for names, table in ((system.states, states), (["t", *system.covariates], inputs)):
        swaps |= {system.symbols[name]: table[:, i] for i, name in enumerate(names)}
    rows = [pt.broadcast_to(each, states.shape[:1]) for each in vectorize_graph(outputs, swaps)]
    return pt.stack(rows, axis=1)


def _guess(system: Map, y: np.ndarray) -> np.ndarray | None:
    """Start the states at the data, if the data show them all."""
    if not set(system.states) <= set(system.columns):
        return None
    shown = pd.DataFrame(y[:, [system.columns.index(name) for name in system.states]])
    return shown.interpolate(limit_direction="both").fillna(0.0).to_numpy()[1:]


def _normal(mean: Any, sigma: Any, size: Any) -> Any:
    return pm.Normal.dist(mean, sigma, size=size)


def _normal_with_gaps(y: Any, mean: Any, sigma: Any) -> Any:
    # The gaps are filled first, since a NaN would reach the gradient even where it is switched off.
    missing = pt.isnan(y)
    return pt.where(missing, 0.0, pm.logp(pm.Normal.dist(mean, sigma), pt.where(missing, 0.0, y)))
