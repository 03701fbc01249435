"""Move a state and its derivatives on by one row, for a map or a flow, and call such kernels.

A kernel here takes matrices and writes its results into some of them. A *point* is a row that holds
the system's parameters and then a state. The state and its derivatives in the point live in the
SOLUTION row of the ODE solver's work array, for maps too.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np

from dynzoo.filters.dynamics import PARAMS, STATES
from dynzoo.filters.solver import LARGEST, SOLUTION, TRIAL, rates, solve
from dynzoo.jit import Array, blank, c_function, inline, routine, specialise
from dynzoo.systems import Flow, Map

POINT = blank("POINT")  # the length of a point
SENSITIVE = blank("SENSITIVE")
advance = blank("advance")  # `advance_map` or `advance_flow`

MAX_STEPS = 5000  # of the solver, from one row to the next: a flow that needs more is stiff


@inline
def advance_map(work: Array, size: int, end: float, length: float, error: float, row: Any) -> float:
    # The chain rule for a step is the variational equation's right-hand side.
    rates(work[SOLUTION], size, row[1][0], row, work[TRIAL])
    for i in range(size):
        work[SOLUTION, i] = work[TRIAL, i]
    for i in range(STATES):
        if not abs(work[SOLUTION, i]) < math.inf:
            return math.nan
    return length


@routine
def advance_flow(
    work: Array, size: int, end: float, length: float, error: float, row: Any
) -> float:
    """Returns the length of the solver's next step, or NaN if the orbit cannot be followed."""
    length, steps = solve(work, size, end, length, error, MAX_STEPS, row)
    return math.nan if steps < 0 else length


@inline
def begin(work: Array, point: Array) -> None:
    """Start at a point, where the state's derivative in itself is the identity."""
    for i in range(SENSITIVE):
        work[SOLUTION, i], work[LARGEST, i] = 0.0, 1.0
    for i in range(STATES):
        work[SOLUTION, i], work[LARGEST, i] = point[PARAMS + i], abs(point[PARAMS + i])
        work[SOLUTION, STATES * (1 + PARAMS + i) + i] = 1.0


def run(kernel: Callable[..., None], system: Map | Flow, *matrices: Any) -> None:
    """Call a kernel. A matrix that it writes to must be contiguous float64, or it gets a copy."""
    arrays = [np.ascontiguousarray(each, dtype=float) for each in matrices]
    header = np.array([(each.ctypes.data, *each.shape) for each in arrays], np.int64)
    _compiled(kernel, system, len(arrays)).ctypes(header.ctypes.data)


@lru_cache(maxsize=64)
def _compiled(kernel: Callable[..., None], system: Map | Flow, count: int) -> Any:
    is_flow = isinstance(system, Flow)
    blanks = system.blanks | {
        "POINT": len(system.params) + len(system.states),
        "LANES": False,
        "advance": advance_flow if is_flow else advance_map,
    }
    filled = specialise(kernel, blanks)
    matrices = ", ".join(
        f"carray(pointer(header[{i}, 0], np.float64), (header[{i}, 1], header[{i}, 2]))"
        for i in range(count)
    )
    source = (
        "def entry(address):\n"
        f"    header = carray(pointer(address, np.int64), ({count}, 3))\n"
        f"    kernel({matrices})"
    )
    scope = {"kernel": filled.function}
    return c_function(source, "entry", scope, numba.void(numba.intp), filled.key)
