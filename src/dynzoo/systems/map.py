"""A system in discrete time, written as a plain function."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from dynzoo.systems.nonlinear import Nonlinear


@dataclass(frozen=True, eq=False, repr=False)
class Map(Nonlinear):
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

    role: ClassVar[str] = "step"
