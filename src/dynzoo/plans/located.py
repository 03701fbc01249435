"""Plans whose priors may follow the data's location, and whose arrays may have several axes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor

from dynzoo.arguments import signature_of
from dynzoo.jit import Array
from dynzoo.plans.plan import Plan
from dynzoo.series import Series
from dynzoo.systems.names import given_priors

# A DataArray may carry this attribute: the location, for each column, that default priors follow.
LOCATION_ATTRIBUTE = "prior_location"


@dataclass(frozen=True, kw_only=True)
class LocatedPlan(Plan):
    locations: dict[str, Any] = field(default_factory=dict)  # the shared variables from `locate`
    # The dimensions of each array, and their labels.
    axes: Mapping[str, Mapping[str, Sequence[Any]]] = field(default_factory=dict)

    def start(self, leave_out: Sequence[str] = ()) -> tuple[pm.Model, dict[str, Any]]:
        model, values = super().start(leave_out)
        for name in values:
            if self.priors[name].form != "distribution":
                continue
            if name in self.locations:
                self.locations[name].name = model.name_for(f"{name}_location")
                model.register_data_var(self.locations[name])
            if axes := {model.name_for(k): v for k, v in self.axes.get(name, {}).items()}:
                model.add_coords(axes)
                model.named_vars_to_dims[values[name].name] = tuple(axes)
        return model, values


def data_location(y: Any, series: Series) -> Array:
    """Each column's mean, or 0 if it has no values."""
    given = getattr(y, "attrs", {}).get(LOCATION_ATTRIBUTE)
    if given is not None:
        return np.broadcast_to(given, len(series.columns)).astype(float)
    return np.ma.masked_invalid(series.values).mean(axis=0).filled(0.0)


def locate(
    defaults: Mapping[str, Any], priors: Mapping[str, Any] | None, locations: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The priors over the defaults, with `location` given to the functions that take it.

    Also returns the shared variable of each, so that other data need no new compiled code.
    """
    chosen, shared = {**defaults, **given_priors(priors)}, {}
    for name, location in locations.items():
        if is_function(chosen[name]) and "location" in signature_of(chosen[name]).parameters:
            shared[name] = pytensor.shared(np.asarray(location, float), shape=np.shape(location))
            chosen[name] = partial(chosen[name], location=shared[name])
    return chosen, shared


def is_function(prior: Any) -> bool:
    """Whether a prior is given as a function of the data's scale."""
    return callable(prior) and not isinstance(prior, type) and not hasattr(prior, "to_pymc")
