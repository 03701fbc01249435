"""Weighted particles with the summaries of their simulations, and the budget that they draw on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp

from dynzoo.filters.contract import MAX_SEED
from dynzoo.filters.simulated import Simulated
from dynzoo.jit import Array
from dynzoo.progress import Report
from dynzoo.sampling.posterior import Posterior
from dynzoo.sampling.proposals import KernelMixture
from dynzoo.sampling.start import covariance_root
from dynzoo.sampling.weights import effective_share, resample
from dynzoo.series import LARGEST
from dynzoo.summaries import summariser

BATCH_VALUES = 1_000_000  # simulated at a time: many series for a vectorized function, yet 8 MB
SUMMARY_VALUES = 25_000  # summarised at a time, so that the work stays in the processor's cache
CENTRES = 300  # of a proposal
# One centre in so many goes so much further out, to bound the tails' weights.
SCOUTS, REACH = 6, 2.0


@dataclass(frozen=True)
class Particles:
    """One chain's importance sample."""

    positions: Array  # (count, size)
    log_weights: Array  # (count,)
    summaries: Array  # (count, any)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, kept: np.ndarray | slice) -> Particles:
        return Particles(self.positions[kept], self.log_weights[kept], self.summaries[kept])

    @classmethod
    def join(cls, parts: Sequence[Particles]) -> Particles:
        columns = zip(*((x.positions, x.log_weights, x.summaries) for x in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    @property
    def effective_size(self) -> float:
        return len(self) * effective_share(self.log_weights) if len(self) else 0.0

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Positions of equal weight. Copies stay side by side, where R-hat and the ESS see them."""
        repeats = -(-count // len(self))
        chosen = resample(np.repeat(self.log_weights, repeats), rng) // repeats
        return self.positions[chosen[np.arange(count) * len(chosen) // count]]

    def proposal(self, rng: np.random.Generator) -> KernelMixture:
        """A density to draw the next particles from. No single heavy one may make it collapse."""
        heaviest = logsumexp(self.log_weights) - np.log(len(self)) / 2
        evened = np.minimum(self.log_weights, heaviest)
        centres = Particles(self.positions, evened, self.summaries).draw(CENTRES, rng)
        centres[::SCOUTS] += (REACH - 1) * (centres[::SCOUTS] - centres.mean(axis=0))
        # The target has no density, so a Gaussian stands in, and marks no particle as a spike.
        scores = solve_triangular(
            covariance_root(centres), (centres - centres.mean(axis=0)).T, lower=True
        )
        return KernelMixture(centres, -0.5 * np.sum(scores**2, axis=0))


class Simulations:
    """Simulates a model's series at given positions, summarises them, and keeps count."""

    def __init__(self, posterior: Posterior, report: Report | None = None) -> None:
        self.posterior, self._report = posterior, report
        terms = posterior.terms
        self.filters = [term.filter for term in terms if isinstance(term.filter, Simulated)]
        names = [term.filter.method.name for term in terms]
        if len(set(names)) > 1:
            raise ValueError(
                f"The series of this model use the methods {names}, which cannot be fitted "
                "together. Build them all with likelihood_free and the same method."
            )
        self.method, self.budget, self.used = names[0], max(x.budget for x in self.filters), 0
        self._summarisers = [
            summariser(*term.data[:2], filter.summaries)
            for term, filter in zip(terms, self.filters, strict=True)
        ]
        self._observed = [
            summarise(term.data[0][None])[0]
            for term, summarise in zip(terms, self._summarisers, strict=True)
        ]
        self.observed = np.concatenate(self._observed)

    def run(
        self, positions: Array, rng: np.random.Generator, repeats: int = 1
    ) -> tuple[Array, Array]:
        """The log prior with the model's other terms, and summaries `(count, repeats, any)`.

        They are NaN for a series that escaped, and where the prior rules the position out.
        """
        prior, others, thetas = self.posterior.parts(positions)
        possible = np.isfinite(prior + others)
        found = [
            self._summaries(i, np.repeat(theta[possible], repeats, axis=0), rng)
            for i, theta in enumerate(thetas)
        ]
        summaries = np.full((len(positions), repeats, len(self.observed)), np.nan)
        summaries[possible] = np.hstack(found).reshape(-1, *summaries.shape[1:])
        summaries[~(np.abs(summaries) < LARGEST).all(axis=2)] = np.nan
        self.used += len(positions) * repeats
        if self._report:
            self._report(self.used / self.budget)
        return prior + others, summaries

    def _summaries(self, index: int, thetas: Array, rng: np.random.Generator) -> Array:
        term, summarise = self.posterior.terms[index], self._summarisers[index]
        y = term.data[0]
        room = y.size + len(y) * len(term.filter.system.state_names)
        result = np.full((len(thetas), len(self._observed[index])), np.nan)
        batch, chunk = max(BATCH_VALUES // room, 1), max(SUMMARY_VALUES // y.size, 1)
        for start in range(0, len(thetas), batch):
            seed = int(rng.integers(MAX_SEED))
            some = thetas[start : start + batch]
            out = term.filter.run("simulate", some, term.data, room=room, seed=seed)[1]
            series = out.reshape(len(some), len(y), -1)[:, :, : y.shape[1]]
            bounded = np.flatnonzero(((np.abs(series) < LARGEST) | np.isnan(y)).all(axis=(1, 2)))
            for first in range(0, len(bounded), chunk):
                chosen = bounded[first : first + chunk]
                with np.errstate(all="ignore"):
                    result[start + chosen] = summarise(series[chosen])
        return result
