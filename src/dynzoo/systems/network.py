"""Copies of one map, coupled along the edges of a network."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm

from dynzoo.arguments import check_finite, check_known
from dynzoo.systems.map import Map
from dynzoo.systems.tracing import call_by_name, scalar_outputs


def coupled_maps(local: Map, adjacency: Any, *, separate: Sequence[str] = ()) -> Map:
    """A network in which each node steps by `local`, and then leans towards its neighbours.

    ::

        x[i]' = (1 - coupling) * f(x[i]) + coupling * (weighted mean of f over i's neighbours)

    Parameters
    ----------
    local
        A map with one state. If that is ``x``, the nodes are ``x0``, ``x1`` and so on.
    adjacency
        A square array of weights, where row i lists the nodes that act on node i. A node with no
        neighbour follows `local` alone.
    separate
        The parameters that each node has for itself, as ``a0``, ``a1`` and so on.

    Examples
    --------
    >>> import dynzoo as dz
    >>> dz.systems.coupled_maps(dz.systems.quadratic, [[0, 1], [1, 0]])
    Map(states=['x0', 'x1'], params=['a', 'coupling'])
    """
    if not isinstance(local, Map) or len(local.states) != 1 or "coupling" in local.symbols:
        raise TypeError(f"local must be a Map with one state and no coupling, not {local!r}.")
    weights = check_finite(np.asarray(adjacency) * 1, "adjacency")
    if (
        weights.ndim != 2
        or len(weights) != weights.shape[1]
        or weights.min() < 0
        or not weights.any()
    ):
        raise ValueError("adjacency must be a square array of weights from 0 up, with some edge.")
    separate = [separate] if isinstance(separate, str) else list(separate)
    check_known(separate, "separate", local.params)
    nodes, own = range(len(weights)), [*local.states, *separate]

    def at_each(function: Callable[..., Any], values: dict[str, Any]) -> list[Any]:
        return [
            call_by_name(function, values | {k: values[f"{k}{i}"] for k in own}, "local")
            for i in nodes
        ]

    def step(**values: Any) -> list[Any]:
        moved = [scalar_outputs(each, "local")[0] for each in at_each(local.step, values)]
        pulls = [
            sum(row[j] / row.sum() * (moved[j] - moved[i]) for j in np.flatnonzero(row))
            for i, row in enumerate(weights)
        ]
        return [each + values["coupling"] * pull for each, pull in zip(moved, pulls, strict=True)]

    def observe(**values: Any) -> list[Any]:
        seen = at_each(local.observe, values)  # type: ignore[arg-type]
        return [x for each in seen for x in (each if isinstance(each, tuple | list) else [each])]

    # The covariates must show among the arguments.
    named = [inspect.Parameter(k, inspect.Parameter.KEYWORD_ONLY) for k in local.covariates]
    rest = inspect.Parameter("values", inspect.Parameter.VAR_KEYWORD)
    vars(step)["__signature__"] = inspect.Signature([*named, rest])
    return Map(
        step,
        states={f"{k}{i}": prior for k, prior in local.states.items() for i in nodes},
        params={k: prior for k, prior in local.params.items() if k not in separate}
        | {f"{k}{i}": local.params[k] for k in separate for i in nodes}
        | {"coupling": pm.Uniform.dist(0, 1)},
        observe=observe if local.observe else None,
    )
