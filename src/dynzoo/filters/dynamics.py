"""A `Map` or a `Flow` as kernels see it.

Their filters share one theta: the system's parameters, the observation family's spread for each
column and its shape if it has one, `tau` for each state, and the first state. A filter ignores the
parts that its model does not have.

With a change point, theta holds all that twice, for before and after, and then the first row of
the new regime. The step into that row is the first with the new values.
"""

from typing import Any

from dynzoo.jit import Array, as_tuple, blank, inline

STATES = blank("STATES")
PARAMS = blank("PARAMS")
COLUMNS = blank("COLUMNS")
INPUTS = blank("INPUTS")
SHAPES = blank("SHAPES")  # of the observation family: 0 or 1
THETA = blank("THETA")
FLOW = blank("FLOW")
LOGGED = blank("LOGGED")  # whether the kernels' states are logarithms, for lognormal noise
STRAIGHT = blank("STRAIGHT")  # whether `observe` is linear in the state
VARIES = blank("VARIES")  # whether the step depends on the time or on covariates

# Each takes tuples (state, theta, inputs) and returns one flat tuple.
step = blank("step")  # the next state or the rate of change, then its Jacobian in the state
observe = blank("observe")  # the observed quantities, then their Jacobian in the state
step_by_params = blank("step_by_params")
observe_by_params = blank("observe_by_params")

# All that is known at one row, as tuples that stay in registers: theta, the inputs and y.
type Row = tuple[Any, Any, Any]
# And of the way from one row to the next: theta, the inputs, and the time at which it ends.
type Leg = tuple[Any, Any, float]


@inline
def theta_at(theta: Array, k: int) -> Any:
    changed = len(theta) > THETA and k >= theta[2 * THETA]
    return as_tuple(theta[THETA * changed :], THETA)


@inline
def read_leg(theta: Array, inputs: Array, k: int) -> Leg:
    """The leg out of row k. For k = -1, it has the first row's theta."""
    end = inputs[min(k + 1, len(inputs) - 1), 0]
    return theta_at(theta, k + 1), as_tuple(inputs[max(k, 0)], INPUTS), end


@inline
def read_row(theta: Array, y: Array, inputs: Array, k: int) -> Row:
    return (
        theta_at(theta, k),
        as_tuple(inputs[k], INPUTS),
        as_tuple(y[k], COLUMNS),
    )


@inline
def spread_index(column: int) -> int:
    return PARAMS + column


@inline
def shape_of(theta: Any) -> float:
    return theta[spread_index(COLUMNS)] if SHAPES else 0.0


@inline
def tau_index(state: int) -> int:
    return PARAMS + COLUMNS + SHAPES + state


@inline
def first_index(state: int) -> int:
    return tau_index(STATES + state)


@inline
def step_and_slope(x: float, row: Row) -> tuple[float, float]:
    """T(x) and T'(x), for a map with one state."""
    return step((x,), row[0], row[1])
