"""A plan, or a simulation, in which some parameters change at an unknown row."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt

from dynzoo.arguments import check_count, check_known
from dynzoo.filters.change import summed_over_change
from dynzoo.filters.contract import Method
from dynzoo.jit import Array
from dynzoo.plans.linear import LinearPlan
from dynzoo.plans.located import LocatedPlan, is_function
from dynzoo.plans.plan import Plan, Simulation
from dynzoo.priors.forms import as_prior
from dynzoo.systems.names import given_priors

AFTER = "_after"
FIRST_CHANGE = 2  # the old regime has at least one step
MAX_WORK = 4_000_000  # rows times candidates, where each candidate takes a pass


@dataclass(frozen=True, kw_only=True)
class ChangePlan(LocatedPlan):
    base: Plan
    rows: tuple[int, int]  # the first and the last candidate

    def theta(self, values: Mapping[str, Any], inputs: Any) -> Any:
        before, after = (
            self.base.theta(each, inputs) for each in split_values(values, self.system)
        )
        return pt.concatenate(
            [before, after, pytensor.shared(np.array(self.rows, float), shape=(2,))]
        )

    def first_state(self, method: Method) -> tuple[Sequence[str], Array]:
        return self.base.first_state(method)

    def build(self, title: str, method: Method) -> pm.Model:
        rows, count = len(self.series.values), self.rows[1] + 1 - self.rows[0]
        if method.name != "transitions" and rows * count > MAX_WORK:
            raise ValueError(
                f"Over hidden states, each of the {count:,} possible changes takes a pass over "
                f"{rows:,} rows, and the limit is {MAX_WORK:,} in all. Narrow them with between=."
            )
        return super().build(title, summed_over_change(method))


def split_values(values: Mapping[str, Any], system: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Values or priors as they hold before the change, and after it."""
    own = {*system.params, *system.state_names}
    later = {k: v for k, v in values.items() if str(k).endswith(AFTER) and k not in own}
    before = {k: v for k, v in values.items() if k not in later}
    return before, before | {k.removesuffix(AFTER): v for k, v in later.items()}


def split_priors(
    priors: Mapping[str, Any] | None, system: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A parameter that is fixed before the change, or is a variable, takes its default after it."""
    priors = given_priors(priors)
    before, after = split_values(priors, system)
    model = pm.Model.get_context(error_if_none=False)
    set_after = {"trials", *(name.removesuffix(AFTER) for name in priors if name not in before)}
    return before, {
        name: prior
        for name, prior in after.items()
        if name in set_after
        or name in system.state_names
        or is_function(prior)
        or as_prior(prior, name, 1.0, model).form == "distribution"
    }


def plan_change(
    before: Plan, after: Plan, changes: Any, given: Collection[str], between: Any
) -> ChangePlan:
    """Join the plans of the two regimes. `given` names the priors that the user set."""
    known = [k for k in before.priors if k not in before.system.state_names and k != "trials"]
    changes = (
        [changes]
        if isinstance(changes, str)
        else list(before.system.params if changes is None else changes)
    )
    check_known(changes, "changes", known)
    if not changes:
        raise ValueError(f"changes must name some of {known}.")
    check_known(given, "priors", [*before.priors, *(name + AFTER for name in changes)])

    def extended(field: str) -> dict[str, Any]:
        old, new = getattr(before, field, {}), getattr(after, field, {})
        return {**old, **{name + AFTER: new[name] for name in changes if name in new}}

    return ChangePlan(
        before.system,
        before.series,
        extended("priors"),
        extended("shapes"),
        coords=extended("coords"),
        family=before.family,
        notes=before.notes,
        locations=extended("locations"),
        axes=extended("axes"),
        base=before.varying_with(changes) if isinstance(before, LinearPlan) else before,
        rows=_candidates(before.series.times, between),
    )


def _candidates(times: pd.Index, between: Any) -> tuple[int, int]:
    rows = np.arange(len(times))
    if between is not None:
        try:
            first, last = between
            rows = pd.Series(rows, times).loc[first:last].to_numpy()
        except (TypeError, ValueError, KeyError) as error:
            raise ValueError(
                f"between must be two times of the series, not {between!r}."
            ) from error
    if not len(rows := rows[rows >= FIRST_CHANGE]):
        raise ValueError(
            f"No row can be the first after the change: it needs {FIRST_CHANGE} before it, and the "
            f"series runs from {times[0]} to {times[-1]}."
        )
    return int(rows[0]), int(rows[-1])


def changing_names(values: Mapping[str, Any], system: Any) -> list[str]:
    """Those that have a second value, for after a change."""
    before, _ = split_values(values, system)
    return [name.removesuffix(AFTER) for name in values if name not in before]


def simulate_change(
    prepare: Callable[[Mapping[str, Any], Collection[str]], Simulation],
    params: Mapping[str, Any],
    system: Any,
    rows: int,
    rng: np.random.Generator,
) -> Simulation:
    """Join the simulations of the two regimes at the row that `params` names as ``change``."""
    values = dict(params)
    drawn = int(rng.integers(FIRST_CHANGE, max(rows, FIRST_CHANGE + 1)))
    row = float(
        check_count(
            drawn if "change" in system.params else values.pop("change", drawn),
            "change",
            FIRST_CHANGE,
        )
    )
    if row >= rows:
        raise ValueError(f"change is a row's number from 0, and must be below {rows}, not {row:g}.")
    changing = changing_names(values, system)
    (filter, before, table), (_, after, _) = (
        prepare(each, changing) for each in split_values(values, system)
    )
    filter = replace(filter, method=summed_over_change(filter.method))
    return filter, pt.concatenate([before, after, np.array([row, row])]), table
