"""Whether any orbit of a deterministic system explains the data, judged by its residuals."""

import numpy as np
from scipy import stats

from dynzoo.distribution import Term
from dynzoo.filters.contract import MAX_SEED
from dynzoo.filters.families import NORMAL
from dynzoo.jit import Array
from dynzoo.sampling.posterior import Posterior, Sample

ORBITS = 4  # drawn from the posterior. All of them must fail
REPLICATES = 63  # of each value, among which it is ranked
MAX_ROWS = 20_000
FEWEST_ROWS = 10
RARE = 3e-5  # the chance that one test fails on data that the model made
LAGS, WINDOWS = (1, 2, 3), (8, 16, 32)
NO_PATH = "no drawn path lies near a true orbit"
WIDE = 1.5  # a sigma this many times the data's sd explains less than a constant


def find_misfit(
    posterior: Posterior, sample: Sample, accuracy: int, rng: np.random.Generator
) -> str:
    """Why no orbit explains some series, or nothing if one does."""
    if sample.widening > 1:
        return (
            f"the noise had to be made {sample.widening:.3g} times as wide for any orbit to fit "
            "(if that is the data's true precision, give it as sigma or as rounding=)"
        )
    if not any(term.filter.method.deterministic for term in posterior.terms):
        return ""
    positions = rng.permutation(sample.positions.reshape(-1, posterior.size))[:100]
    for term, thetas in zip(posterior.terms, posterior.parts(positions)[2], strict=True):
        if not term.filter.method.deterministic:
            continue
        # Rounding errors are not independent, as on a cycle. To stay within them is test enough.
        is_rounding = term.filter.family.bounded and not np.ptp(
            thetas[:, len(term.filter.system.params)]
        )
        if not is_rounding and (
            reason := _too_wide(term, thetas) or _unexplained(term, thetas[:ORBITS], accuracy, rng)
        ):
            return reason
    return ""


def _too_wide(term: Term, thetas: Array) -> str:
    sigmas = thetas[:, len(term.filter.system.params) :]
    for sigma, column in zip(sigmas.T, term.data[0].T, strict=False):
        seen = column[~np.isnan(column)]
        is_free = term.filter.family == NORMAL and len(seen) >= FEWEST_ROWS and np.ptp(sigma)
        if is_free and np.quantile(sigma, 0.05) > WIDE * seen.std():
            return "the fitted noise is wider than the data, as when they are in other units"
    return ""


def _unexplained(term: Term, thetas: Array, accuracy: int, rng: np.random.Generator) -> str:
    (rows, columns), count = term.data[0].shape, len(term.filter.system.state_names)
    reason = NO_PATH
    y, inputs = (each[:MAX_ROWS] for each in term.data[:2])
    for theta in thetas[:, None]:
        seed = int(rng.integers(MAX_SEED))
        done, orbit = term.filter.run(
            "draw", theta, term.data, room=rows * count, accuracy=accuracy, seed=seed
        )
        if not np.isfinite(done[0]):
            continue
        record = np.hstack([y, orbit.reshape(rows, count)[:MAX_ROWS]]).reshape(1, -1)
        again = term.filter.run(
            "replicate",
            theta.repeat(REPLICATES, axis=0),
            (y, inputs, term.data[2]),
            given=record.repeat(REPLICATES, axis=0),
            seed=seed + 1,
        )[1].reshape(REPLICATES, len(y), -1)[..., :columns]
        # Ties, which counts have, are broken at random.
        ranks = (again < y).sum(axis=0) + rng.integers((again == y).sum(axis=0) + 1)
        scores = np.where(np.isnan(y), np.nan, stats.norm.ppf((ranks + 0.5) / (REPLICATES + 1)))
        if not (reason := next(filter(None, map(_fault, scores.T)), "")):
            break
    return reason


def _fault(scores: Array) -> str:
    """What sets one column's normal scores apart from independent noise."""
    seen, limit = scores[~np.isnan(scores)], stats.norm.isf(RARE / 2)
    if len(seen) < FEWEST_ROWS:
        return ""
    if np.sum(seen**2) > stats.chi2.isf(RARE, len(seen)):
        return "the residuals are larger than the noise allows"
    for lag in LAGS:
        products = scores[lag:] * scores[:-lag]
        if abs(np.nansum(products)) > limit * np.sqrt(np.nansum(products**2)):
            correlation = np.nanmean(products) / np.mean(seen**2)
            return f"the residuals have a correlation of {correlation:.2f} at lag {lag}"
    for width in WINDOWS:
        if np.convolve(seen**2, np.ones(width)).max() > stats.chi2.isf(RARE / len(seen), width):
            return f"the orbit leaves the data for some {width} rows"
    return ""
