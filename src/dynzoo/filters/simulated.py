"""What stands in a filter's place when there is no likelihood: the operation "simulate" alone."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import numba
import numpy as np
from pytensor.raise_op import CheckAndRaise

from dynzoo.filters.contract import Filter, Operation
from dynzoo.jit import Array, Compiled

NO_LIKELIHOOD = (
    "A likelihood_free model has no likelihood to evaluate: its series is only simulated. Sample "
    "it with dynzoo.fit, or build a model with a filter, such as dynzoo.models.meyer_christensen."
)
NO_STATES = (
    "The states of a likelihood_free model cannot be drawn given the data: a simulation that "
    "matches the summaries does not follow the series row by row. Use a model with a filter, such "
    "as dynzoo.models.meyer_christensen, or dynzoo.simulate for states that ignore the data."
)


@dataclass(frozen=True, eq=False)
class Simulated(Filter):
    """A compiled system's simulator, with what `fit` needs to compare its series with the data."""

    _: KW_ONLY
    summaries: Callable[[Array], Any] | None = None  # the user's, of one series
    budget: int = 0  # of simulations, for a fit

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def key(self) -> str:
        return self.kernel("simulate").key

    def kernel(self, operation: Operation) -> Compiled:
        _check_offered(operation)
        return super().kernel(operation)


@dataclass(frozen=True, eq=False)
class Interpreted(Simulated):
    """The same for a `Simulator`, whose function runs in Python."""

    @property
    def failure(self) -> Exception | None:
        """The last error that was taken for an escape."""
        return vars(self).get("_failure")

    def kernel(self, operation: Operation) -> Compiled:
        _check_offered(operation)
        return Compiled(None, self.system.key)

    def run(
        self, operation: Operation, thetas: Array, data: Any, *, seed: int = 0, **_: Any
    ) -> tuple[Array, Array]:
        """As for a kernel: the rows before any escape, and the series with NaN from there on."""
        _check_offered(operation)
        out, failure = self.system.run(thetas, len(data[0]), np.random.default_rng(seed))
        vars(self)["_failure"] = failure
        escaped = np.logical_or.accumulate(~np.isfinite(out).all(axis=2), axis=1)
        out[escaped] = np.nan
        return np.sum(~escaped, axis=1, dtype=float), out.reshape(len(out), -1)

    def for_numba(self) -> Any:
        """The simulator Op as a Numba function that calls back into Python."""

        def draw(theta: Array, y: Array, seed: Any) -> tuple[Array, Array]:
            kept, out = self.run("simulate", theta[None], (y,), seed=int(seed))
            return np.array(kept[0]), out[0]

        scalar, vector = numba.types.Array(numba.float64, 0, "C"), numba.float64[::1]

        @numba.njit
        def call_python(
            theta: Any, y: Any, inputs: Any, table: Any, accuracy: Any, seed: Any, room: Any
        ) -> Any:
            with numba.objmode(kept=scalar, out=vector):
                kept, out = draw(theta, y, seed)
            return kept, out

        return call_python


class _Refusal(CheckAndRaise):
    def pullback(self, *_: Any) -> Any:
        # PyMC's samplers ask for this first, and some would hide an error at run time.
        raise ValueError(NO_LIKELIHOOD)


def no_density(theta: Any, y: Any) -> Any:
    """A graph that raises only when it runs: PyMC builds it even to get a prior's density."""
    return _Refusal(ValueError, NO_LIKELIHOOD)(theta.sum(), y.shape[0] < 0)


def _check_offered(operation: Operation) -> None:
    if operation != "simulate":
        raise ValueError(NO_STATES if operation == "draw" else NO_LIKELIHOOD)
