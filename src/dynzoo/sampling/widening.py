"""Widen a bounded noise of fixed size, so that a sampler can anneal down to it.

Outside its edges such a likelihood is 0 and not merely small, so no tempering leads to it.
"""

import numpy as np

from dynzoo.distribution import Term
from dynzoo.jit import Array
from dynzoo.systems.nonlinear import Nonlinear


def _spreads(term: Term) -> slice:
    """Where theta holds a bounded observation noise, if it does."""
    system = term.filter.system
    if not (term.filter.family.bounded and isinstance(system, Nonlinear)):
        return slice(0)
    return slice(len(system.params), len(system.params) + len(system.columns))


def widest(terms: list[Term], thetas: list[Array]) -> float:
    """The factor that makes the noise as large as the data, given some prior draws of theta."""
    factors = [1.0]
    for term, theta in zip(terms, thetas, strict=True):
        spreads, y = theta[:, _spreads(term)], term.data[0]
        if spreads.size and np.ptp(spreads, axis=0).any():
            return 1.0
        if spreads.size:
            factors.append(np.nanmax(np.abs(y) / spreads[0]))
    return float(max(factors))


def widened(terms: list[Term], thetas: list[Array], factor: float) -> list[Array]:
    if factor == 1.0:
        return thetas
    copies = [np.array(theta) for theta in thetas]
    for term, theta in zip(terms, copies, strict=True):
        theta[:, _spreads(term)] *= factor
    return copies
