"""A linear Gaussian system, written as a function from parameters to matrices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable, graph_replace
from pytensor.graph.traversal import ancestors, explicit_graph_inputs

from dynzoo.systems.names import RESERVED, check_mapping, check_names
from dynzoo.systems.tracing import argument_names, call_by_name, in_double_precision

REQUIRED = ("transition", "observation", "state_cov", "observation_cov")
OPTIONAL = ("state_offset", "observation_offset")
MAX_SIZE = 128  # states plus columns

type Initial = str | tuple[Any, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Linear:
    """A linear system with Gaussian noise.

    ::

        x[k+1] ~ Normal(transition @ x[k] + state_offset, state_cov)
        y[k]   ~ Normal(observation @ x[k] + observation_offset, observation_cov)

    Parameters
    ----------
    matrices
        Takes the parameters by name and returns a dict with the keys above; the offsets are
        optional. A value is a nested list, an array or a PyTensor expression. A number stands for
        a 1 x 1 matrix.
    params
        The default prior of each parameter. A prior with a shape gives an array.
    initial
        The state at the first row: ``"stationary"``, ``"diffuse"`` or ``(mean, cov)``.
    states
        Their names. By default ``x``, or ``x0``, ``x1`` and so on.

    Examples
    --------
    >>> import dynzoo as dz, pymc as pm
    >>> dz.Linear(
    ...     lambda tau, sigma: {
    ...         "transition": [[1, 1], [0, 1]],
    ...         "observation": [[1, 0]],
    ...         "state_cov": [[0, 0], [0, tau**2]],
    ...         "observation_cov": sigma**2,
    ...     },
    ...     params={"tau": dz.priors.noise_sd, "sigma": pm.HalfNormal.dist(1)},
    ...     initial="diffuse",
    ...     states=["level", "slope"],
    ... )
    Linear(states=['level', 'slope'], params=['tau', 'sigma'])
    """

    matrices: Callable[..., Mapping[str, Any]]
    _: KW_ONLY
    params: Mapping[str, Any]
    initial: Initial
    states: Sequence[str] | None = None

    def __post_init__(self) -> None:
        check_mapping(self.params, "params")
        if unknown := set(argument_names(self.matrices, "matrices")) - set(self.params):
            raise ValueError(f"matrices takes {sorted(unknown)}, which params does not list.")
        check_names([*self.params, *self.state_names], RESERVED)
        if len(self.state_names) != self.size:
            raise ValueError(
                f"states names {self.states}, but the transition has {self.size} rows."
            )
        first_state(self.initial, self.size)

    def __repr__(self) -> str:
        return f"Linear(states={list(self.state_names)}, params={list(self.params)})"

    @cached_property
    def symbols(self) -> dict[str, Any]:
        """A PyTensor variable for each parameter, shaped as its default prior is."""
        priors = {k: v(1.0) if callable(v) else v for k, v in self.params.items()}
        return {
            name: pt.tensor(
                name, shape=prior.type.shape if isinstance(prior, Variable) else np.shape(prior)
            )
            for name, prior in priors.items()
        }

    @cached_property
    def entries(self) -> dict[str, np.ndarray]:
        """Every matrix and offset, as an array of PyTensor scalars and floats."""
        given = call_by_name(self.matrices, self.symbols, "matrices")
        if not isinstance(given, Mapping) or not {*REQUIRED} <= {*given} <= {*REQUIRED, *OPTIONAL}:
            raise ValueError(
                f"matrices must return a dict with the keys {list(REQUIRED)}, and optionally "
                f"{list(OPTIONAL)}. It returned {given}."
            )
        arrays = {name: _entries(value, name) for name, value in given.items()}
        states = len(np.atleast_2d(arrays["transition"]))
        columns = len(np.atleast_2d(arrays["observation"]))
        if states + columns > MAX_SIZE:
            raise ValueError(
                f"The system has {states + columns} states and columns; the limit is {MAX_SIZE}."
            )
        shapes = [(states, states), (columns, states), (states, states), (columns, columns)]
        return {
            name: _shaped(arrays.get(name, np.zeros(shape)), shape, name)
            for name, shape in zip(
                REQUIRED + OPTIONAL, [*shapes, (states,), (columns,)], strict=True
            )
        }

    @property
    def size(self) -> int:
        """The number of states."""
        return len(self.entries["transition"])

    @property
    def state_names(self) -> tuple[str, ...]:
        if self.states is not None:
            return (self.states,) if isinstance(self.states, str) else tuple(self.states)
        return ("x",) if self.size == 1 else tuple(f"x{i}" for i in range(self.size))

    @property
    def columns(self) -> tuple[None, ...]:
        """One entry for each observed quantity. They have no names of their own."""
        return (None,) * len(self.entries["observation"])

    @property
    def blanks(self) -> dict[str, Any]:
        """What a kernel needs to know of this system; see `dynzoo.filters.linear_system`."""
        states, columns = self.size, len(self.columns)
        joint = states + columns
        return {
            "STATES": states,
            "COLUMNS": columns,
            "JOINT": joint,
            "LOADINGS": joint * states,
            "GAINS": joint * columns,
        }

    def scales(self, by_column: np.ndarray) -> dict[str, np.ndarray]:
        """The scale of each parameter's prior: that of the columns whose noise or state it sets."""
        shows = np.array(
            [
                [isinstance(z, Variable) or z != 0 for z in row]
                for row in self.entries["observation"]
            ]
        )
        by_state = [by_column[each].mean() if each.any() else by_column.mean() for each in shows.T]
        scales = {}
        for name, symbol in self.symbols.items():
            scales[name] = by_column.mean()
            for matrix, known in (("state_cov", by_state), ("observation_cov", by_column)):
                variances = zip(np.diag(self.entries[matrix]), known, strict=True)
                found = [
                    s
                    for v, s in variances
                    if isinstance(v, Variable) and symbol in set(ancestors([v]))
                ]
                if found:
                    scales[name] = (
                        np.array(found) if symbol.type.shape == (len(found),) else np.mean(found)
                    )
        return scales

    def theta(self, values: Mapping[str, Any], initial: Initial, level: Any = None) -> Any:
        """The kernels' theta for these parameter values, which may be symbolic.

        `level` is where simulations of a diffuse start begin. The likelihood does not depend on it.
        """
        transition, observation, state_cov, observation_cov, *offsets = self.entries.values()
        corner = np.zeros(observation.shape)
        noise = np.block([[state_cov, corner.T], [corner, observation_cov]])
        mean, cov = first_state(initial, self.size)
        mean = mean if level is None else _entries(level, "level")
        parts = [transition, observation, *offsets, noise, mean, cov]
        flat = np.concatenate([part.ravel() for part in parts])
        # The constants stay in one array, so that the graph grows only with the entries that vary.
        varying = [i for i, entry in enumerate(flat) if isinstance(entry, Variable)]
        theta = pt.constant(np.array([0.0 if isinstance(x, Variable) else x for x in flat], float))
        if not varying:
            return theta
        theta = theta[np.array(varying)].set(pt.stack(in_double_precision(list(flat[varying]))))
        swaps = {}
        for name, symbol in self.symbols.items():
            value = pt.as_tensor(values[name]).astype("float64")
            if value.ndim > symbol.ndim:
                raise ValueError(
                    f"{name} must have the shape {symbol.type.shape}, as its default has."
                )
            swaps[symbol] = value if not symbol.ndim else pt.broadcast_to(value, symbol.type.shape)
        return graph_replace(theta, swaps, strict=False)


def first_state(initial: Initial, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance that `initial` gives, or zeros if it names a kind of start."""
    if isinstance(initial, str) and initial in ("stationary", "diffuse"):
        return np.zeros(size), np.zeros((size, size))
    if not (isinstance(initial, tuple | list) and len(initial) == 2):
        raise ValueError(
            f'initial must be "stationary", "diffuse" or (mean, cov), not {initial!r}.'
        )
    return (
        _shaped(_entries(initial[0], "the initial mean"), (size,), "the initial mean"),
        _shaped(_entries(initial[1], "the initial cov"), (size, size), "the initial cov"),
    )


def _entries(value: Any, name: str) -> np.ndarray:
    if isinstance(value, tuple | list) or (
        isinstance(value, np.ndarray) and value.dtype == object and value.ndim
    ):
        rows = [_entries(each, name) for each in value]
        if len({row.shape for row in rows}) != 1:
            raise ValueError(f"The rows of {name} are empty or differ in length.")
        return np.stack(rows)
    if not isinstance(value, Variable):
        return np.asarray(value, dtype=float).astype(object)
    shape = value.type.shape
    if None in shape:
        ones = {each: np.ones(each.type.shape) for each in explicit_graph_inputs([value])}
        shape = tuple(value.shape.eval(ones, mode="FAST_COMPILE", on_unused_input="ignore"))
    entries = np.empty(shape, dtype=object)
    for index in np.ndindex(shape):
        entries[index] = (value[index] if index else value).astype("float64")
    return entries


def _shaped(entries: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    padded = (1,) * (len(shape) - entries.ndim) + entries.shape
    if padded != shape:
        raise ValueError(f"{name} has the shape {entries.shape}, but the system needs {shape}.")
    return entries.reshape(shape)
