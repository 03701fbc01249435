"""What every parameter estimator returns."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from math import nan
from pathlib import Path

import xarray as xr

from dynzoo.fitting import ConvergenceWarning


@dataclass(frozen=True)
class Estimate:
    """A point estimate, and whether it can be trusted.

    Attributes
    ----------
    method
        The estimator's name.
    params
        Each quantity that was estimated. One that the data do not determine is NaN. An entry of a
        vector is named as in ``sigma[prey]``.
    cost
        What the estimator minimised, at the estimate; NaN if it minimises nothing.
    problems
        The checks that failed.
    states
        The fitted states over ``time``, if the method has one for every row.
    """

    method: str
    params: dict[str, float]
    cost: float = nan
    problems: tuple[str, ...] = ()
    states: xr.Dataset | None = field(default=None, repr=False, compare=False)

    @property
    def converged(self) -> bool:
        """Whether every check passed. It says nothing of the method's own bias."""
        return not self.problems


def conclude(
    method: str,
    params: Mapping[str, float],
    cost: float,
    problems: Iterable[str],
    undetermined: Collection[str] = (),
    states: xr.Dataset | None = None,
) -> Estimate:
    """Build the result, and warn if it has problems."""
    problems = list(dict.fromkeys(problems))
    if undetermined:
        problems.insert(0, f"{list(undetermined)} are not identified by these data")
    if problems:
        warnings.warn(
            f"Do not trust this {method} estimate: {'; '.join(problems)}.",
            ConvergenceWarning,
            skip_file_prefixes=(str(Path(__file__).parent),),
        )
    values = {name: nan if name in undetermined else float(v) for name, v in params.items()}
    return Estimate(method, values, float(cost), tuple(problems), states)
