"""A system in continuous time, written as a plain function."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from dynzoo.systems.nonlinear import Nonlinear


@dataclass(frozen=True, eq=False, repr=False)
class Flow(Nonlinear):
    """The differential equation ``dx/dt = rhs(x)``, solved between the data's own times.

    Parameters
    ----------
    rhs
        Returns the rate of change of each state, and is written as the step of a `Map` is. ``t``
        is the time since the first row, in days if the times are dates. A covariate keeps its
        value from one row until the next.
    states, params, observe
        As for `Map`.

    Examples
    --------
    >>> import dynzoo as dz, pymc as pm
    >>> decay = dz.Flow(
    ...     lambda x, rate: -rate * x,
    ...     states={"x": pm.Normal.dist(0, 5)},
    ...     params={"rate": pm.HalfNormal.dist(1)},
    ... )
    >>> dz.simulate(decay, {"x": 2, "rate": 0.5}, times=[0, 3])["y"].values.round(6)
    array([2.     , 0.44626])
    """

    rhs: Callable[..., Any]
    _: KW_ONLY
    states: Mapping[str, Any]
    params: Mapping[str, Any]
    observe: Callable[..., Any] | None = None
    role: ClassVar[str] = "rhs"
