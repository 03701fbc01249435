"""Maximise a model's likelihood with its states integrated out, and its priors left out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pymc as pm
from scipy.optimize import minimize

from dynzoo.estimators.estimate import Estimate, conclude
from dynzoo.estimators.minimum import evolve
from dynzoo.estimators.problem import Priors
from dynzoo.filters.contract import DEFAULT_ACCURACY
from dynzoo.jit import Array
from dynzoo.likelihood import filtered_terms
from dynzoo.models import berliner, linear_gaussian
from dynzoo.sampling.posterior import Posterior, finite_or_impossible
from dynzoo.sampling.start import find_start
from dynzoo.systems import Flow, Linear, Map

PRIOR_DRAWS, MEMBERS = 200, 10  # the second for each unknown, and once more
FIRST_ROWS = 16
LOOSE, TIGHT = 1.0, 0.05  # in nats: how well the members agree between stages, and at the end
WIDENING = 2.0  # of the population, before it meets new rows
PART = 0.05  # of a direction's largest entry
REACH = 30.0  # as far as an unconstrained position need go, in prior spreads
DIFFERENCE = 1e-2  # in posterior standard deviations
UNSETTLED = 0.05  # in nats: what a further step may promise
FLAT = 1e-3  # the likelihood's share of the posterior's curvature
WIDE = 0.25  # of the prior's spread, for members that fit equally well
BEYOND = 4.0  # prior spreads from its centre: an unconstrained position at an end of the support
LOST, LOST_PER_ROW = 10.0, 0.25  # nats by which the first rows alone may be fitted better


@dataclass(frozen=True)
class _Top:
    position: Array
    flat: Array  # (any, size): directions in which the likelihood does not fall
    shortfalls: dict[int, float]  # on the first rows, against the best that was found for those
    problems: list[str]


def marginal_likelihood(
    system: Map | Flow | Linear | pm.Model,
    y: Any = None,
    *,
    factory: Callable[..., pm.Model] | None = None,
    priors: Priors = None,
    covariates: Any = None,
) -> Estimate:
    """The marginal maximum likelihood estimate of any factory's model.

    Call it as ``marginal_likelihood(system, y)``, or as ``marginal_likelihood(model)``. Every free
    variable is maximised over, within its prior's support. The likelihood need have no gradient.

    Parameters
    ----------
    system, y, priors, covariates
        For the factory.
    factory
        By default `dynzoo.models.linear_gaussian` for a `Linear`, and otherwise
        `dynzoo.models.berliner`.

    Returns
    -------
    Estimate
        With the model's free variables. Its `cost` is the negative log-likelihood.

    Examples
    --------
    >>> import dynzoo as dz
    >>> estimate = dz.estimators.marginal_likelihood(
    ...     dz.systems.local_level, [0, 3, -1, 2, 6], priors={"sigma": 0}
    ... )
    >>> round(estimate.params["tau"] ** 2, 2)  # the mean squared step
    12.5
    """
    model = _model(system, y, factory, {"priors": priors, "covariates": covariates})
    filtered_terms(model)
    posterior, rng = Posterior(model), np.random.default_rng(0)
    draws = posterior.draw_prior(PRIOR_DRAWS, rng)
    draws = draws[np.isfinite(draws).all(axis=1)]
    spread = np.subtract(*np.quantile(draws, [0.84, 0.16], axis=0)) / 2
    with np.errstate(invalid="ignore"):
        top = _climb(posterior, rng) if posterior.differentiable else None
        top = top or _evolve(posterior, draws, spread, rng)
    cost = _costs(posterior, top.position[None], posterior.rows, DEFAULT_ACCURACY)[0]
    params, problems = _named(posterior, top.position), top.problems
    if cost == np.inf:
        problems = ["the data are impossible at every value that was tried"]
        return conclude("marginal_likelihood", params, np.inf, problems, list(params))
    # Towards an end of its support, a likelihood is flat in the position but not in the value.
    far = np.abs(top.position - np.median(draws, axis=0)) > BEYOND * spread
    flat = _moved_by(posterior, top.position, top.flat / spread)
    held = [k for k in _moved_by(posterior, top.position, np.eye(len(far))[far]) if k in flat]
    problems += [f"{k} = {params[k]:.6g} is at the edge of its prior's support" for k in held]
    if any(v > LOST + 2 * len(far) + LOST_PER_ROW * rows for rows, v in top.shortfalls.items()):
        problems.append(
            "other values fit the first rows far better, so the search lost the peak or the model "
            "does not hold throughout"
        )
    undetermined = [name for name in flat if name not in held]
    return conclude("marginal_likelihood", params, cost, problems, undetermined)


def _model(system: Any, y: Any, factory: Any, options: dict[str, Any]) -> pm.Model:
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(system, pm.Model):
        if y is not None or factory or options:
            raise ValueError("A model already holds its data and its priors. Pass it alone.")
        return system
    if y is None:
        raise TypeError("marginal_likelihood needs a system and y, or else a model.")
    factory = factory or (linear_gaussian if isinstance(system, Linear) else berliner)
    with pm.Model(model=None):  # a model that encloses the call is not to be added to
        return factory(system, y, **options)


def _costs(posterior: Posterior, positions: Array, rows: int, accuracy: int) -> Array:
    """The negative log-likelihood of the first rows, and inf where the prior rules a value out."""
    prior, others, thetas = posterior.parts(positions)
    heights = np.full(len(positions), -np.inf)
    if (allowed := np.isfinite(prior + others)).any():
        filtered = posterior.filtered([each[allowed] for each in thetas], rows, accuracy)
        heights[allowed] = others[allowed] + filtered
    return -finite_or_impossible(heights)


def _climb(posterior: Posterior, rng: np.random.Generator) -> _Top | None:
    """Follow the gradient from the posterior's mode, in units of the posterior's spread."""
    if (start := find_start(posterior, DEFAULT_ACCURACY, rng)) is None:
        return None
    centre, root = start.centre, start.root if start.root.size else np.eye(posterior.size)
    density = posterior.density(DEFAULT_ACCURACY, centre, root)
    steps = np.eye(posterior.size)

    def cost(z: Array) -> tuple[float, Array]:
        value, gradient = density(z)
        around = z + 1e-4 * np.vstack([0 * z, steps, -steps])
        prior, up, down = np.split(posterior.parts(centre + around @ root.T)[0], [1, 1 + len(z)])
        value, gradient = prior[0] - value, (up - down) / 2e-4 - gradient
        # A finite wall lets the line search step back, where an infinite one would end it.
        return (value, gradient) if np.isfinite(value + gradient.sum()) else (1e100, 0 * z)

    z = minimize(cost, 0 * centre, jac=True, method="BFGS", options={"gtol": 1e-5}).x
    rises = np.array([cost(z + each)[1] - cost(z - each)[1] for each in DIFFERENCE * steps])
    curvatures, directions = np.linalg.eigh((rises + rises.T) / (4 * DIFFERENCE))
    promised = 0.5 * np.sum((cost(z)[1] @ directions) ** 2 / np.abs(curvatures).clip(min=FLAT))
    problems = ["the search stopped short of a maximum"] * bool(promised > UNSETTLED)
    if posterior.rugged and not start.one_mode:
        problems.append("climbs from different starts did not agree on the peak")
    shortfalls = {
        rows: peak - posterior.density(DEFAULT_ACCURACY, centre, root, rows)(0 * z)[0]
        for rows, peak in start.peaks
    }
    flat = root @ directions[:, np.abs(curvatures) < FLAT]
    return _Top(centre + root @ z, flat.T, shortfalls, problems)


def _evolve(posterior: Posterior, draws: Array, spread: Array, rng: np.random.Generator) -> _Top:
    """Evolve a population on the first rows, then on twice as many, and so on.

    The peak narrows as rows are added, and a search of all the rows at once would miss it.
    """
    size, centre = MEMBERS * (posterior.size + 1), np.median(draws, axis=0)
    low, high = centre - REACH * spread, centre + REACH * spread
    rows, members, peaks = min(FIRST_ROWS, posterior.rows), draws, {}
    while True:
        last = rows == posterior.rows
        cost = partial(_costs, posterior, rows=rows, accuracy=DEFAULT_ACCURACY * last)
        members = members[np.argsort(cost(members))[:size]]
        members, costs, done = evolve(cost, members, low, high, TIGHT if last else LOOSE)
        if last:
            break
        mixing = WIDENING * rng.standard_normal((size, size)) / np.sqrt(size)
        members = np.vstack([members, members[0] + mixing @ (members - members[0])])
        peaks[rows], rows = -costs[0], min(2 * rows, posterior.rows)
    shortfalls = {k: v + _costs(posterior, members[:1], k, 0)[0] for k, v in peaks.items()}
    _, sizes, directions = np.linalg.svd((members - members.mean(axis=0)) / spread)
    flat = directions[sizes > WIDE * np.sqrt(size)] * spread
    return _Top(members[0], flat, shortfalls, ["the search did not settle"] * (not done))


def _moved_by(posterior: Posterior, position: Array, directions: Array) -> list[str]:
    """The entries that have a real part in any of these directions."""
    parts = np.abs(directions) > PART * np.abs(directions).max(axis=1, keepdims=True)
    ends = [_named(posterior, position + side * parts.any(axis=0)) for side in (-REACH, REACH)]
    return [name for name in ends[0] if ends[0][name] != ends[1][name]]


def _named(posterior: Posterior, position: Array) -> dict[str, float]:
    model, params = posterior.model, {}
    values = posterior.natural(position[None, None])
    for name in (variable.name for variable in model.free_RVs):
        value, dims = values[name][0, 0], model.named_vars_to_dims.get(name, ())
        axes = [
            model.coords.get(dim) or range(size)
            for size, dim in zip(value.shape, [*dims, *[None] * value.ndim], strict=False)
        ]
        for label, entry in zip(product(*axes), value.ravel(), strict=True):
            params[f"{name}[{', '.join(map(str, label))}]" if label else name] = float(entry)
    return params
