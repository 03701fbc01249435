"""A system that can only be simulated, fitted by matching summaries of its series."""

from collections.abc import Callable, Mapping
from typing import Any

import pymc as pm

from dynzoo.arguments import check_choice
from dynzoo.plans.simulated import build_simulated, plan_simulated
from dynzoo.systems import Flow, Linear, Map, Simulator


def likelihood_free(
    system: Simulator | Map | Flow | Linear,
    y: Any,
    *,
    priors: Mapping[str, Any] | None = None,
    method: str = "abc",
    summaries: Callable[..., Any] | None = None,
    simulations: int = 200_000,
    family: str = "normal",
    covariates: Any = None,
) -> pm.Model:
    """The posterior given summaries of the data, which is wider than that given the data.

    ::

        y ~ simulate(theta)
        abc:        p(theta | y) ~ p(theta) P(summaries(y') lie near summaries(y) | theta)
        synthetic:  p(theta | y) ~ p(theta) Normal(summaries(y) | mean(theta), cov(theta))

    Parameters
    ----------
    system
        A `Simulator`, a `Map`, a `Flow` or a `Linear`. A map has both noises.
    y
        A list, array, Series, DataFrame or DataArray with a row for each time. NaN is missing.
    priors
        Replaces the default priors. A number fixes the value, and a map's ``tau`` may be 0.
    method
        ``"abc"`` for ABC-SMC, or ``"synthetic"`` for synthetic likelihood.
    summaries
        A function from one series, an array with NaN in the data's gaps, to a list of numbers. The
        default describes each column's distribution, memory, nonlinearity and course in time.
    simulations
        The most series that a fit may simulate.
    family, covariates
        For a map or a flow, as for `berliner`.

    Returns
    -------
    pymc.Model
        The enclosing model if there is one, or else a new one. Sample it with `dynzoo.fit`.

    Examples
    --------
    >>> import dynzoo as dz, pymc as pm
    >>> counts = dz.Simulator(
    ...     lambda rng, n, rate: rng.poisson(rate, n), params={"rate": pm.Exponential.dist(0.1)}
    ... )
    >>> model = dz.models.likelihood_free(counts, [2, 5, 3, None, 1, 4, 3, 2])
    >>> idata = dz.fit(model, draws=100, random_seed=1, progressbar=False)
    >>> idata.attrs["method"], round(idata.posterior["rate"].mean().item())
    ('abc', 3)
    """
    check_choice(method, "method", ["abc", "synthetic"])
    plan = plan_simulated(system, y, priors, family, covariates)
    return build_simulated(plan, method, summaries, simulations)
