"""An estimator's arguments, checked: the data, what is unknown, and where to look for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from dynzoo.arguments import check_known
from dynzoo.features.ranges import check_nonlinear, range_of
from dynzoo.jit import Array, Indices
from dynzoo.priors.forms import as_prior, check_noise, check_shape
from dynzoo.series import Series, as_series
from dynzoo.systems import Flow, Map
from dynzoo.systems.names import given_priors

type Priors = Mapping[str, Any] | None

EXACT = 1e-6  # of the data's spread: a noise is taken to be at least this, for rounding's sake


@dataclass(frozen=True)
class Problem:
    """Arrays over a *point* hold the system's parameters, then its states at the first row."""

    system: Map | Flow
    series: Series
    draws: Array  # (any, point) from the priors
    low: Array  # (point,) the priors' supports
    high: Array
    sigma: Array | None  # (columns,) if the user fixed it
    weights: Array  # (columns,) of the residuals

    @property
    def y(self) -> Array:
        return self.series.values

    @property
    def names(self) -> list[str]:
        return [*self.system.params, *self.system.states]

    @cached_property
    def states(self) -> Indices:
        """The entries of a point that are states."""
        return np.arange(len(self.system.params), len(self.low))

    @cached_property
    def free(self) -> Indices:
        """The entries that are not fixed."""
        return np.flatnonzero(self.low < self.high)

    @cached_property
    def free_params(self) -> Indices:
        return self.free[self.free < len(self.system.params)]

    @cached_property
    def centre(self) -> Array:
        return np.median(self.draws, axis=0)

    @cached_property
    def spread(self) -> Array:
        """Half of each prior's central 68%; for a fixed entry its size, or else 1."""
        spread = np.subtract(*np.quantile(self.draws, [0.84, 0.16], axis=0)) / 2
        return np.where(spread > 0, spread, np.where(self.centre != 0, np.abs(self.centre), 1.0))

    @cached_property
    def shown(self) -> Array:
        """`(rows, states)`: the data where a column is a state itself, and otherwise NaN."""
        shown = np.full((len(self.y), len(self.states)), np.nan)
        for column, name in enumerate(self.system.columns):
            if name is not None:
                shown[:, self.system.state_names.index(name)] = self.y[:, column]
        return shown

    @property
    def shows_all(self) -> bool:
        return set(self.system.states) <= set(self.system.columns)

    @cached_property
    def scale(self) -> float:
        """The spread of the weighted data."""
        return float(np.sqrt(np.mean((self.series.scale * self.weights) ** 2)))

    @property
    def least_noise(self) -> float:
        return EXACT * self.scale

    def head(self, rows: int) -> Problem:
        """The same with only the first rows."""
        whole = self.series
        part = replace(whole, values=self.y[:rows], inputs=whole.inputs[:rows])
        return replace(self, series=replace(part, times=whole.times[:rows]))

    def named(self, point: Array, entries: Indices) -> dict[str, float]:
        return {self.names[i]: float(point[i]) for i in entries}

    def noise_params(self, noise: float) -> dict[str, float]:
        """The sd of the weighted residuals as ``sigma``, unless that is fixed."""
        columns = self.series.columns
        names = ["sigma"] if len(columns) == 1 else [f"sigma[{each}]" for each in columns]
        return dict(zip(names, noise / self.weights, strict=True)) if self.sigma is None else {}

    def known_noise(self) -> float | None:
        """The sd of the weighted residuals, if ``sigma`` is fixed."""
        return None if self.sigma is None else float(self.sigma[0] * self.weights[0])

    def as_states(self, states: Array) -> xr.Dataset:
        variables = {name: ("time", states[:, i]) for i, name in enumerate(self.system.states)}
        return xr.Dataset(variables, {"time": self.series.times.to_numpy()})


def as_problem(
    system: Map | Flow, y: Any, priors: Priors, covariates: Any, first_state: bool = False
) -> Problem:
    """Check the arguments that estimators share. Some also estimate the `first_state`."""
    check_nonlinear(system, " A Linear goes to dynzoo.estimators.marginal_likelihood.")
    series = as_series(y, system.columns, system.covariates, covariates, isinstance(system, Flow))
    priors = given_priors(priors)
    defaults = {**system.params, **system.states}
    check_known(priors, "priors", [*defaults, "sigma"])
    scale = float(series.scale.mean())
    ranges = [range_of(priors.get(name, given), name, scale) for name, given in defaults.items()]
    sigma = None
    if "sigma" in priors:
        prior = as_prior(priors["sigma"], "sigma", series.scale.squeeze(), None)
        check_shape(prior, "sigma", series.scale.shape)
        check_noise(prior, "sigma", "Leave it out, or give it the size of the data's last digit.")
        sigma = np.broadcast_to(prior.value, series.scale.shape) if prior.form == "fixed" else None
    problem = Problem(
        system,
        series,
        np.column_stack([each.draws for each in ranges]),
        np.array([each.low for each in ranges]),
        np.array([each.high for each in ranges]),
        sigma,
        np.ones(len(series.columns)) if sigma is None else sigma[0] / sigma,
    )
    unknowns = problem.free if first_state else problem.free_params
    if not len(unknowns):
        raise ValueError("Every parameter is fixed, so there is nothing to estimate.")
    least = len(problem.free_params) + len(system.states) + 1
    if (count := np.isfinite(series.values).sum()) < least:
        raise ValueError(
            f"y holds {count} values, but the parameters and one state need at least {least}."
        )
    return problem
