"""Evaluate small PyTensor graphs with NumPy, where compiling would cost more than it saves."""

import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp
from pymc.pytensorf import reseed_rngs
from pytensor.compile import Mode, get_mode
from pytensor.graph import graph_replace, rewrite_graph, vectorize_graph
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors

# Unlike the linker of FAST_COMPILE, this one builds no C extension on first use.
NUMPY = Mode(linker="py", optimizer=get_mode("FAST_COMPILE").provided_optimizer)
# For a graph that runs once, rewriting takes longer than running.
AS_WRITTEN = Mode(linker="py", optimizer=None)
# This rewrite is for sparse matrices, yet merely trying it searches for a BLAS and warns of none.
BLAS_SEARCH = "local_usmm"

# A PyTensor function keeps its arguments in itself, and fits in different threads share functions.
_running = threading.RLock()


def batched(
    inputs: Sequence[Any], outputs: Sequence[Any], fixed: Sequence[Any] = ()
) -> Callable[..., list[np.ndarray]]:
    """A function of `(count, *inputs, *fixed)` whose inputs and outputs gain a leading axis."""
    stacked = [pt.tensor(dtype=each.dtype, shape=(None, *each.type.shape)) for each in inputs]
    plain = [each.type() for each in (*inputs, *fixed)]
    graphs = graph_replace(
        list(outputs), dict(zip([*inputs, *fixed], plain, strict=True)), strict=False
    )
    # A prior's invalid parameter is to give -inf for that one row, not an error for them all.
    graphs = rewrite_graph(graphs, include=["local_check_parameter_to_ninf_switch"], clone=True)
    graphs = vectorize_graph(graphs, dict(zip(plain, stacked, strict=False)))
    function = pytensor.function(
        [*stacked, *plain[len(inputs) :]], graphs, mode=NUMPY, on_unused_input="ignore"
    )

    def evaluate(count: int, *values: Any) -> list[np.ndarray]:
        with _running, np.errstate(all="ignore"):
            results = function(*values)
        return [
            np.broadcast_to(result, (count, *result.shape[result.ndim - output.ndim :]))
            for result, output in zip(results, outputs, strict=True)
        ]

    return evaluate


def sampler(
    variables: Sequence[Any], fixed: Sequence[Any] = (), mode: Mode = NUMPY
) -> Callable[..., list[np.ndarray]]:
    """A function of `(count, seed, *fixed)` that gives joint draws, along a leading axis."""
    plain = [each.type() for each in fixed]
    graphs = graph_replace(list(variables), dict(zip(fixed, plain, strict=True)), strict=False)
    function, streams = pm.compile(
        plain, graphs, random_seed=False, mode=mode, on_unused_input="ignore", return_updates=True
    )

    def sample(count: int, seed: Any, *values: Any) -> list[np.ndarray]:
        seed = int(seed.integers(2**30)) if isinstance(seed, np.random.Generator) else seed
        with _running, np.errstate(all="ignore"):
            reseed_rngs(list(streams), seed)
            draws = [function(*values) for _ in range(count)]
        return [np.stack(each) for each in zip(*draws, strict=True)]

    return sample


def draw(variables: Sequence[Any], count: int, seed: Any) -> list[np.ndarray]:
    """`count` joint draws, along a leading axis."""
    return sampler(variables, mode=quickest_mode(variables))(count, seed)


def value_of(data: Any) -> np.ndarray:
    """The present value of a shared variable, a constant or a graph of those."""
    return data.get_value() if hasattr(data, "get_value") else data.eval(mode=quickest_mode([data]))


def quickest_mode(outputs: Sequence[Any]) -> Mode:
    """The mode for a graph that will run only a few times."""
    # Without the rewrites, an inner graph such as that of pt.diag would be compiled by Numba.
    ops = [each.owner.op for each in ancestors(outputs) if each.owner]
    nested = any(isinstance(getattr(op, "core_op", op), HasInnerGraph) for op in ops)
    return NUMPY if nested else AS_WRITTEN


def random_variables(outputs: Sequence[Any], blockers: Collection[Any] = ()) -> list[Any]:
    """Those among the ancestors of `outputs`, short of the `blockers`."""
    return [
        each
        for each in ancestors(outputs, blockers=blockers)
        if each.owner and isinstance(each.owner.op, MeasurableOp) and each not in blockers
    ]
