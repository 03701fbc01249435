"""Describe a study in terms that are the same in every process, as a pickle's bytes are not."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph import Constant
from pytensor.graph.traversal import ancestors

from dynzoo.distribution import find_terms
from dynzoo.jit import digest
from dynzoo.studies.trial import Trial


def describe(trials: Mapping[str, Trial], models: Mapping[str, pm.Model]) -> dict[str, Any]:
    """What sets a study's fits apart, from the first trial of each setting and its model."""
    first = next(iter(trials.values()))
    return {
        "chains": first.shape[0],
        "draws": first.shape[1],
        "first_state": bool(first.first_state),
        "truth": {name: np.asarray(value).tolist() for name, value in first.truth.items()},
        "data": _numbers(first.y.to_numpy()),
        "model": {name: model.str_repr() for name, model in models.items()},
        "model_graph": {name: _graph_digest(model) for name, model in models.items()},
        "system": {
            name: [term.filter.key for term in find_terms(model)] for name, model in models.items()
        },
    }


def _graph_digest(model: pm.Model) -> str:
    """Every operation and number of a model. Its printed form keeps three digits, and no sums."""
    parts = []
    for each in ancestors([*model.basic_RVs, *model.deterministics, *model.potentials]):
        if each.owner:
            op = each.owner.op
            parts.append(type(getattr(op, "scalar_op", op)).__name__)
        elif isinstance(each, Constant | SharedVariable):
            value = np.asarray(each.data if isinstance(each, Constant) else each.get_value())
            if value.dtype.kind in "biuf":
                parts.append(_numbers(value))
    return digest(parts)


def _numbers(array: np.ndarray) -> str:
    return digest(array.shape, hashlib.sha256(array.astype(float).tobytes()).hexdigest())
