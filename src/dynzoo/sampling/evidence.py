"""The evidence p(y) from posterior draws, by bridge sampling (Meng and Wong 1996)."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from dynzoo.jit import Array
from dynzoo.sampling.checks import mixing
from dynzoo.sampling.posterior import Posterior, Sample
from dynzoo.sampling.proposals import KernelMixture

DRAWS = 1000  # on each side of the bridge


def log_evidence(
    posterior: Posterior, sample: Sample, accuracy: int, rng: np.random.Generator
) -> tuple[float, float]:
    """With its standard error: from the SMC chains if they have it, and otherwise by a bridge."""
    if sample.widening > 1:
        return -np.inf, 0.0
    chains = sample.stats.get("log_marginal_likelihood", np.empty(0))
    if len(chains) > 1 and np.isfinite(chains).all():
        return float(chains.mean()), float(chains.std(ddof=1) / np.sqrt(len(chains)))
    return _bridge(posterior.strongest, sample.positions, posterior.rows, accuracy, rng)


def _bridge(
    posterior: Posterior, positions: Array, rows: int, accuracy: int, rng: np.random.Generator
) -> tuple[float, float]:
    """The log evidence and its standard error, from `(chains, draws, size)` posterior positions.

    The first half of each chain shapes a proposal, so that the second is independent of it.
    """
    stride = -(-positions[..., 0].size // (2 * DRAWS))
    early, late = np.array_split(positions[:, ::stride], 2, axis=1)
    shaping, checking = early.reshape(-1, posterior.size), late.reshape(-1, posterior.size)
    proposal = KernelMixture(shaping, posterior.log_density(shaping, rows, accuracy))
    own, fresh = (
        posterior.log_density(each, rows, accuracy) - proposal.log_density(each)
        for each in (checking, proposal.draw(len(checking), rng))
    )

    def imbalance(guess: float) -> float:
        return expit(fresh - guess).sum() - expit(guess - own).sum()

    finite = np.concatenate([own, fresh])
    finite = finite[np.isfinite(finite)]
    if not imbalance(finite.min() - 50) > 0 > imbalance(finite.max() + 50):
        return np.nan, np.inf
    value = brentq(imbalance, finite.min() - 50, finite.max() + 50)
    forth, back = expit(fresh - value), expit(value - own)
    effective = min(float(mixing(back.reshape(len(late), -1))[1]), len(back))
    variance = (
        forth.var() / forth.mean() ** 2 / len(forth) + back.var() / back.mean() ** 2 / effective
    )
    return float(value), float(np.sqrt(variance))
