"""Hold a sample that a fast filter steered to account before a tighter one."""

from dataclasses import dataclass, replace

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from dynzoo.jit import Array
from dynzoo.sampling.posterior import Posterior, Sample
from dynzoo.sampling.weights import effective_share, resample

PROBES = 128  # draws that are evaluated again first
NEGLIGIBLE = 0.03  # the sd of log weights that would move a mean by at most this many posterior sds
TOO_LARGE = 0.6  # the root mean square beyond which the tighter filter is in doubt too
PARETO_LIMIT = 0.7
FEWEST_FOR_TAIL = 25  # ArviZ fits the top fifth, and needs five values
HARMLESS_SHARE = 0.8  # weights this even are safe, whatever shape their small tail has


@dataclass(frozen=True)
class Correction:
    sample: Sample
    error: float  # the root mean square change in log-likelihood
    pareto_k: float
    reweighted: bool
    succeeded: bool


def correct(
    posterior: Posterior, sample: Sample, accuracy: int, rng: np.random.Generator
) -> Correction:
    """Evaluate draws at the next accuracy, and resample each chain if that changes anything."""
    chains, _, size = sample.positions.shape
    flat = sample.positions.reshape(-1, size)
    changes = _changes(posterior, flat[rng.permutation(len(flat))[:PROBES]], accuracy)
    reweighted = _size(changes) < TOO_LARGE and changes.std() > NEGLIGIBLE
    if reweighted:
        changes = _changes(posterior, flat, accuracy)
    if not np.isfinite(changes).all():
        return Correction(sample, np.inf, np.inf, False, False)
    pareto_k = _pareto_k(changes)
    even = effective_share(changes) > HARMLESS_SHARE
    succeeded = _size(changes) < TOO_LARGE and (even or pareto_k < PARETO_LIMIT)
    stats, positions = dict(sample.stats), sample.positions
    by_chain = changes.reshape(chains if reweighted else 1, -1)
    if "log_marginal_likelihood" in stats:
        gain = logsumexp(by_chain, axis=1) - np.log(by_chain.shape[1])
        stats["log_marginal_likelihood"] = stats["log_marginal_likelihood"] + gain
    if reweighted:
        kept = np.arange(chains)[:, None], np.array([resample(each, rng) for each in by_chain])
        positions = positions[kept]
        stats |= {k: v[kept] for k, v in stats.items() if v.ndim == 2 and k != "diverging"}
    sample = replace(sample, positions=positions, stats=stats)
    return Correction(sample, _size(changes), pareto_k, bool(reweighted), bool(succeeded))


def _changes(posterior: Posterior, positions: Array, accuracy: int) -> Array:
    unique, copies = np.unique(positions, axis=0, return_inverse=True)
    thetas = posterior.parts(unique)[2]
    coarse, fine = (posterior.filtered(thetas, posterior.rows, accuracy + k) for k in (0, 1))
    return (fine - coarse)[copies]


def _pareto_k(log_weights: Array) -> float:
    """The shape of the weights' tail. Copies of a draw would count as a tail of ties."""
    weights = np.unique(np.exp(log_weights - log_weights.max()))
    if len(weights) < FEWEST_FOR_TAIL:
        return np.nan
    with np.errstate(all="ignore"):
        return float(array_stats.pareto_khat(weights[None], r_eff=1.0, tail="right"))


def _size(changes: Array) -> float:
    return float(np.sqrt(np.mean(changes**2)))
