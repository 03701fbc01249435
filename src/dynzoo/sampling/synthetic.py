"""Synthetic likelihood (Wood 2010): at each position, take the summaries to be Gaussian.

Their mean and covariance come from a few simulations there. The reduced summaries are used, since
few dimensions need few simulations, and a sum of many summaries is nearer to Gaussian than each.
"""

import math

import numpy as np
from scipy.special import gammaln

from dynzoo.jit import Array
from dynzoo.sampling.abc_smc import Generation
from dynzoo.sampling.particles import Particles, Simulations
from dynzoo.sampling.proposals import KernelMixture

BASE_REPEATS, REPEATS_PER_SUMMARY = 6, 4  # these keep the log estimate's variance under about 1
LEAST_SURVIVAL = 0.25  # escapes are made up for with more simulations, down to this share
MARGIN = 4.0  # in posterior sds
FLOOR = 1e-12  # of a variance, in posterior variances: a summary may not vary at all


def repeats_for(pilot: Generation) -> int:
    """The simulations to run at each position."""
    needed = BASE_REPEATS + REPEATS_PER_SUMMARY * pilot.reduction.matrix.shape[1]
    return math.ceil(needed / max(pilot.survival, LEAST_SURVIVAL))


def synthetic_round(
    simulations: Simulations,
    proposal: KernelMixture,
    pilot: Generation,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> Particles:
    """Weigh `(count, repeats)` proposals. The estimate's noise costs efficiency, not accuracy."""
    positions = proposal.draw(shape[0], rng)
    log_prior, summaries = simulations.run(positions, rng, shape[1])
    # The reduction holds only near the data: far away it may take any series for a match. Leaving
    # those out changes no density at the data, and a wide margin leaves the Gaussian whole.
    for reduction, tolerance in pilot.tests:
        summaries[reduction.distance(summaries) > tolerance + MARGIN] = np.nan
    log_weights = log_prior + log_density_at_zero(pilot.reduction(summaries))
    log_weights -= proposal.log_density(positions)
    return Particles(positions, log_weights, np.empty((len(positions), 0)))[
        np.isfinite(log_weights)
    ]


def log_density_at_zero(samples: Array) -> Array:
    """Estimate a Gaussian's density without bias (Ghurye and Olkin 1969), for each first index.

    `samples` is `(count, repeats, size)`. NaN marks an escape, which counts as a density of 0.
    """
    _, repeats, size = samples.shape
    alive = ~np.isnan(samples[:, :, :1])
    enough = alive.sum(axis=(1, 2)) > size + 2
    samples, alive = samples[enough], alive[enough]
    counts = alive.sum(axis=(1, 2))
    means = np.where(alive, samples, 0.0).sum(axis=1) / counts[:, None]
    centred = np.where(alive, samples - means[:, None], 0.0)
    variances, axes = np.linalg.eigh(centred.mT @ centred)
    variances = np.maximum(variances, FLOOR)
    shrink = 1 - 1 / counts
    inside = 1 - np.sum((means[:, None] @ axes)[:, 0] ** 2 / variances, axis=1) / shrink
    values = (
        gammaln((counts - 1) / 2)
        - gammaln((counts - 1 - size) / 2)
        - size / 2 * np.log(np.pi * shrink)
        - np.log(variances).sum(axis=1) / 2
        + (counts - size - 3) / 2 * np.log(np.where(inside > 0, inside, 1.0))
        + np.log(counts / repeats)
    )
    result = np.full(len(enough), -np.inf)
    result[enough] = np.where(inside > 0, values, -np.inf)
    return result
