"""A few hidden regimes, which the forward algorithm sums out exactly."""

from collections.abc import Mapping
from typing import Any

import pymc as pm

from dynzoo.filters.forward import FORWARD
from dynzoo.plans.markov import plan_markov
from dynzoo.systems import MarkovChain


def hidden_markov(
    system: MarkovChain,
    y: Any,
    *,
    priors: Mapping[str, Any] | None = None,
    family: str = "normal",
) -> pm.Model:
    """The posterior of a hidden Markov model.

    ::

        regime[k+1] ~ Categorical(transition[regime[k]])
        y[k]        ~ Normal(mean[regime[k]], sigma),   mean[0] < mean[1] < ...

    Parameters
    ----------
    system
        A `MarkovChain`.
    y
        A list, array, Series, DataFrame or DataArray with a row for each time. NaN is missing,
        also in part of a row.
    priors
        Replaces the default priors of ``transition``, ``mean`` and ``sigma``. Numbers fix the
        value. A distribution for ``mean`` is restricted to rising values, so labels cannot switch.
    family
        The law of the observations, as for `berliner`.

    Returns
    -------
    pymc.Model
        The enclosing model if there is one, or else a new one.

    Examples
    --------
    >>> import dynzoo as dz
    >>> model = dz.models.hidden_markov(dz.MarkovChain(2), [1.0], priors={"sigma": 1})
    >>> round(dz.log_likelihood(model, {"transition": [[0.9, 0.1], [0.2, 0.8]], "mean": [0, 2]}), 6)
    -1.418939
    """
    return plan_markov(system, y, priors, family).build("HiddenMarkov", FORWARD)
