"""Whether the priors let a system be chaotic over the span of its data."""

import numpy as np
import pymc as pm

from dynzoo import graphs
from dynzoo.filters.contract import Filter
from dynzoo.filters.orbit import DIRECT
from dynzoo.plans.nonlinear import NonlinearPlan
from dynzoo.plans.plan import NO_TABLE
from dynzoo.priors.forms import add_priors
from dynzoo.systems import Flow

DRAWS, FEWEST = 64, 2
FEWEST_BOUNDED = 24  # if fewer orbits stay finite, they say too little
# Over SPANS times the data's span, a nudge must grow to a share of the orbit's range: by about 3
# nats over one span. An oscillation's phase drifts far less.
SPANS, NUDGE, APART, GROWN = 4, 1e-7, 1e-2, 1e-4
MAX_ROWS, FLOW_ROWS = 4000, 200


def may_be_chaotic(plan: NonlinearPlan) -> bool:
    """Run pairs of nearby orbits from the priors, and see whether some part ways."""
    system, inputs = plan.system, plan.series.inputs
    count, varies = len(system.states), system.blanks["VARIES"]
    if len(inputs) < 2 or (isinstance(system, Flow) and count + varies < 3):
        return False  # no flow in the plane is chaotic
    names = [*system.params, *system.states]
    with pm.Model(model=None) as trial:
        values = add_priors(trial, {name: plan.priors[name] for name in names}, {}, {})
    try:
        thetas = graphs.draw([system.theta(values)], DRAWS, 0)[0]
    except NotImplementedError:  # an improper prior may reach anything
        return True
    nudged = thetas.copy()
    nudged[:, -count:] *= 1 + NUDGE * np.random.default_rng(0).uniform(0.5, 1.5, (DRAWS, count))
    period = inputs[-1, 0] + inputs[1, 0]
    longer = np.tile(inputs, (SPANS, 1))
    longer[:, 0] += np.repeat(period * np.arange(SPANS), len(inputs))
    thinned = isinstance(system, Flow) and not system.covariates
    longer = longer[:: -(-len(longer) // FLOW_ROWS) if thinned else 1][:MAX_ROWS]
    columns = len(system.columns)
    _, out = Filter(DIRECT, system).run(
        "simulate",
        np.vstack([thetas, nudged]),
        (np.empty((len(longer), columns)), longer, NO_TABLE),
        room=len(longer) * (columns + count),
        accuracy=0,
    )
    first, second = out.reshape(2, DRAWS, len(longer), -1)[..., columns:]
    kept = np.isfinite(first + second).all(axis=(1, 2))
    first, gaps = first[kept], np.abs(first[kept] - second[kept]).max(axis=1)
    apart = (gaps > APART * np.ptp(first, axis=1)) & (gaps > GROWN * np.abs(first).max(axis=1))
    return bool(apart.any(axis=1).sum() >= FEWEST or kept.sum() < FEWEST_BOUNDED)
