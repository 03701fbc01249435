"""A system in discrete time, written as a plain function."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from dynzoo.systems.names import RESERVED, check_mapping, check_names
from dynzoo.systems.tracing import (
    argument_names,
    call_by_name,
    compile_scalars,
    derivatives,
    scalar_outputs,
)

NOISES = {"sigma": "the observation noise", "tau": "the dynamical noise"}


@dataclass(frozen=True, eq=False, repr=False)
class Map:
    """The dynamics ``x[k+1] = step(x[k])``, seen through ``observe(x[k])``.

    Parameters
    ----------
    step
        Returns the next state: a value, or a tuple in the order of `states`. It uses arithmetic
        and `pytensor.tensor` functions. Its arguments are matched by name to the states and the
        parameters. ``t`` is the number of the row that it steps from, counted from 0, and any other
        name is a covariate.
    states
        The prior of each state at the first row.
    params
        The default prior of each parameter.
    observe
        Returns the observed quantities, with arguments as for `step`. By default every state.

    Examples
    --------
    >>> import dynzoo as dz, pymc as pm
    >>> dz.Map(
    ...     lambda x, a: 1 - a * x**2,
    ...     states={"x": pm.Uniform.dist(-1, 1)},
    ...     params={"a": pm.Uniform.dist(1.4, 2)},
    ... )
    Map(states=['x'], params=['a'])
    """

    step: Callable[..., Any]
    _: KW_ONLY
    states: Mapping[str, Any]
    params: Mapping[str, Any]
    observe: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        check_mapping(self.states, "states")
        check_mapping(self.params, "params")
        for name, prior in {**self.states, **self.params}.items():
            if isinstance(prior, tuple | list):
                raise TypeError(
                    f"The prior of {name} is {prior}. For a range, use pm.Uniform.dist(low, high)."
                )
        if not self.states:
            raise ValueError("A map needs at least one state.")
        check_names([*self.states, *self.params, *self.covariates], RESERVED | NOISES)
        if len(self.next_state) != len(self.states):
            raise ValueError(
                f"step returns {len(self.next_state)} value(s), but the states are "
                f"{list(self.states)}. Return one value for each, in that order."
            )
        used = set(ancestors([*self.next_state, *self.observed]))
        if unused := [name for name in self.params if self.symbols[name] not in used]:
            hint = f" Is {list(self.covariates)} a misspelling?" if self.covariates else ""
            raise ValueError(f"Neither step nor observe uses the parameters {unused}.{hint}")
        inputs = {"t", *self.covariates} & {*self._arguments}
        if unused := sorted(name for name in inputs if self.symbols[name] not in used):
            raise ValueError(
                f"The arguments {unused} have no effect. `==` and `!=` do not compare symbolic "
                "values: write pt.eq(t, 3) for t == 3."
            )

    def __repr__(self) -> str:
        return f"Map(states={list(self.states)}, params={list(self.params)})"

    def __getstate__(self) -> dict[str, Any]:
        # The graphs travel, so that workers see the constants that were traced here.
        return {name: value for name, value in vars(self).items() if name != "blanks"}

    @property
    def _arguments(self) -> tuple[str, ...]:
        observed = () if self.observe is None else argument_names(self.observe, "observe")
        return argument_names(self.step, "step") + observed

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        """The arguments that are neither states nor parameters."""
        known = {*self.states, *self.params, "t"}
        return tuple(name for name in dict.fromkeys(self._arguments) if name not in known)

    @cached_property
    def symbols(self) -> dict[str, Any]:
        """A PyTensor scalar for every name that `step` and `observe` can take."""
        return {
            name: pt.dscalar(name) for name in [*self.states, *self.params, "t", *self.covariates]
        }

    @cached_property
    def next_state(self) -> list[Any]:
        """The graph of `step`."""
        return scalar_outputs(call_by_name(self.step, self.symbols, "step"), "step")

    @cached_property
    def observed(self) -> list[Any]:
        """The graph of `observe`."""
        if self.observe is None:
            return [self.symbols[name] for name in self.states]
        return scalar_outputs(call_by_name(self.observe, self.symbols, "observe"), "observe")

    @property
    def state_names(self) -> tuple[str, ...]:
        return tuple(self.states)

    @property
    def columns(self) -> tuple[str | None, ...]:
        """For each observed quantity, the name of the state that it equals, if any."""
        return tuple(each.name if each.name in self.states else None for each in self.observed)

    @cached_property
    def blanks(self) -> dict[str, Any]:
        """What a kernel needs to know of this system; see `dynzoo.filters.dynamics`."""
        groups = states, params, inputs = [
            [self.symbols[name] for name in names]
            for names in (self.states, self.params, ["t", *self.covariates])
        ]
        blanks: dict[str, Any] = {
            "STATES": len(states),
            "PARAMS": len(params),
            "INPUTS": len(inputs),
            "COLUMNS": len(self.observed),
            "THETA": len(params) + len(self.observed) + 2 * len(states),
            "VARIES": not set(ancestors(self.next_state)).isdisjoint(inputs),
        }
        for name, outputs in (("step", self.next_state), ("observe", self.observed)):
            blanks[name] = compile_scalars(groups, [*outputs, *derivatives(outputs, states)])
            blanks[f"{name}_by_params"] = compile_scalars(groups, derivatives(outputs, params))
        return blanks

    def theta(self, values: Mapping[str, Any]) -> Any:
        """The kernels' theta for these values, which may be symbolic. What is left out is 0."""
        sizes = dict.fromkeys(self.params, 1) | {
            "sigma": len(self.observed),
            "tau": len(self.states),
        }
        entries = []
        for name, size in (sizes | dict.fromkeys(self.states, 1)).items():
            value = pt.as_tensor(values.get(name, 0.0)).astype("float64")
            if value.type.shape not in ((), (size,), (None,)):
                raise ValueError(
                    f"{name} must hold {size} value(s), not the shape {value.type.shape}."
                )
            entries += [value[i] if value.ndim else value for i in range(size)]
        return pt.stack(entries)
