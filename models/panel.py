"""Many series of one system."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pymc as pm

from dynzoo.plans.panel import add_common, as_panel, stand_ins, table_of, template
from dynzoo.systems.names import given_priors


def panel(
    system: Any,
    y: Any,
    *,
    factory: Callable[..., pm.Model],
    priors: Mapping[str, Any] | None = None,
    separate: Sequence[str] = (),
    pooled: Sequence[str] = (),
    family: str = "normal",
    noise: str = "normal",
    covariates: Any = None,
) -> pm.Model:
    """The posterior of several series, whose parameters are shared, separate or partly pooled.

    ::

        shared:    a[i] = a
        separate:  a[i] ~ its prior
        pooled:    a[i] ~ Normal(a_centre, a_spread), on the scale where a is unconstrained

    Parameters
    ----------
    system
        As for `factory`.
    y
        A dict or a list of series, which may differ in length; a DataFrame with a column for each;
        or a DataArray with a ``series`` dimension.
    factory
        The model of one series. Give it options with `functools.partial`.
    family, noise
        As for `factory`.
    priors
        As for `factory`. That of a pooled parameter is the prior of its centre.
    separate, pooled
        The parameters that are not shared. Each series has its own first state.
    covariates
        One table for all series, or a dict with one for each.

    Returns
    -------
    pymc.Model
        The enclosing model if there is one, or else a new one.

    Examples
    --------
    >>> import dynzoo as dz
    >>> y = {"north": [1.0, 2.0, 1.5], "south": [0.5, 0.1]}
    >>> linear = dz.models.linear_gaussian
    >>> model = dz.models.panel(dz.systems.ar1, y, factory=linear, pooled=["phi"])
    >>> [each.name for each in model.free_RVs]
    ['phi_centre', 'phi_spread', 'phi_offset', 'tau', 'sigma']
    """
    series = as_panel(y)
    given = {**(getattr(factory, "keywords", {}).get("priors") or {}), **given_priors(priors)}
    laws = {k: v for k, v in {"family": family, "noise": noise}.items() if v != "normal"}

    def build(name: str, rows: Any, own: Mapping[str, Any]) -> pm.Model:
        return factory(
            system, rows, priors={**given, **own}, **laws, **table_of(covariates, name, series)
        )

    example = template(partial(build, own=stand_ins(given)), series, y)
    with pm.Model.get_context(error_if_none=False) or pm.Model() as model:
        values = add_common(model, example, list(series), separate, pooled, system.state_names)
        for (name, rows), common in zip(series.items(), values, strict=True):
            with pm.Model(name):
                build(name, rows, common)
    return model
