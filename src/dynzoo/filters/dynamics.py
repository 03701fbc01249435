"""A `Map` as kernels see it.

The filters of maps share one theta: the map's parameters, then `sigma` for each column, `tau` for
each state, and the first state. A filter ignores the parts that its model does not have.
"""

from typing import Any

from numba.np.unsafe.ndarray import to_fixed_tuple

from dynzoo.jit import Array, blank, inline

STATES = blank("STATES")
PARAMS = blank("PARAMS")
COLUMNS = blank("COLUMNS")
INPUTS = blank("INPUTS")
THETA = blank("THETA")
VARIES = blank("VARIES")  # whether the step depends on the time or on covariates

# Each takes tuples (state, theta, inputs) and returns one flat tuple.
step = blank("step")  # the next state, then its Jacobian in the state
observe = blank("observe")  # the observed quantities, then their Jacobian in the state
step_by_params = blank("step_by_params")
observe_by_params = blank("observe_by_params")

# All that is known at one row, as tuples that stay in registers: theta, the inputs and y.
type Row = tuple[Any, Any, Any]


@inline
def read_row(theta: Array, y: Array, inputs: Array, k: int) -> Row:
    return (
        to_fixed_tuple(theta, THETA),
        to_fixed_tuple(inputs[k], INPUTS),
        to_fixed_tuple(y[k], COLUMNS),
    )


@inline
def sigma_index(column: int) -> int:
    return PARAMS + column


@inline
def tau_index(state: int) -> int:
    return PARAMS + COLUMNS + state


@inline
def first_index(state: int) -> int:
    return PARAMS + COLUMNS + STATES + state


@inline
def step_and_slope(x: float, row: Row) -> tuple[float, float]:
    """T(x) and T'(x), for a map with one state."""
    return step((x,), row[0], row[1])
