"""Sequential Monte Carlo that doubles the number of rows at each stage.

Each stage leads from the posterior of the rows so far to that of twice as many, by tempering the
new rows' likelihood in as many steps as the weights need. The early stages are cheap and their
posteriors smooth, which is what carries the particles into the narrow modes of the late ones.
"""

from collections import deque
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

from dynzoo.jit import Array
from dynzoo.progress import Report
from dynzoo.sampling.checks import judge
from dynzoo.sampling.posterior import Posterior, Sample, finite_or_impossible
from dynzoo.sampling.proposals import KernelMixture, differential_steps
from dynzoo.sampling.weights import effective_share, resample

PARTICLES = 200  # for each chain, at the least effort and for up to four unknowns
FIRST_ROWS = 3  # the first stage has between this many rows and twice as many
KEPT_SHARE = 0.3  # of the effective sample size, by each tempering step
MAX_SWEEPS = 12  # between resamplings or recorded draws, at the least effort
MAX_STEPS = 120  # of tempering, for a chain. A posterior that can be followed needs under 40
POOR_ACCEPTANCE = 0.2  # below it, kernel proposals take turns with differential ones
HARVEST_DISTANCES = (0.5, 2.0)  # between recorded draws: at first, and after a near miss
NEAR_MISS = 1.05  # an R-hat that more moves can mend
CLIFF, FEWEST_ALIVE = 8.0, 0.15  # rows are halved unless this share is within that many nats
MAX_HALVINGS = 40  # data that fit the model need a few; beyond this they fit nowhere
REMEMBERED_SWEEPS = 4
MAX_PRIOR_ROUNDS = 30
TRUSTED_SIZE = 50.0  # the effective number of proposals from which they give the evidence

# Interleaved, so that each half hears of every mode that has two copies.
HALVES = slice(0, None, 2), slice(1, None, 2)

# A particle's scores: its log prior, and its log-likelihood of the earlier and the present stage.
PRIOR, OLD, NEW = range(3)


class ImpossibleData(ValueError):
    """No particle gives the data a positive likelihood."""


@dataclass
class Population:
    """One chain's particles, distributed as prior * old^(1 - power) * new^power."""

    posterior: Posterior
    accuracy: int
    effort: int
    rng: np.random.Generator
    positions: Array
    scores: Array
    rows: tuple[int, int] = (0, 0)
    power: float = 1.0
    log_evidence: float = 0.0
    halvings: int = 0  # of the rows to be added
    memory: dict[int, deque[tuple[Array, Array]]] = field(default_factory=dict)
    frozen: KernelMixture | None = None
    steps: int = 0  # of tempering
    undefined: list[float] = field(default_factory=list)  # the share of each batch that gave NaN

    def score(self, positions: Array, columns: tuple[int, ...]) -> Array:
        prior, others, thetas = self.posterior.parts(positions)
        scores = np.zeros((len(positions), 3))
        scores[:, PRIOR] = prior
        possible = np.isfinite(prior + others)
        for column in columns:
            if rows := self.rows[column - OLD]:
                scores[:, column] = np.where(possible, others, -np.inf)
                if thetas and possible.any():
                    values = self.posterior.filtered(
                        [each[possible] for each in thetas], rows, self.accuracy
                    )
                    self.undefined.append(np.isnan(values).mean())
                    scores[possible, column] += finite_or_impossible(values)
        return scores

    def log_target(self, scores: Array) -> Array:
        if self.power == 1.0:
            return scores[:, PRIOR] + scores[:, NEW]
        return scores[:, PRIOR] + (1 - self.power) * scores[:, OLD] + self.power * scores[:, NEW]

    def add_rows(self, rows: int) -> None:
        """Move on to the posterior of the first `rows` rows.

        When an orbit passes near a turning point, a few rows can rule out all but a sliver of the
        posterior. No tempering softens such a cliff, but fewer rows at a time do.
        """
        stride = rows - self.rows[1]
        while self.rows[1] < rows:
            done = self.rows[1]
            self.rows = done, min(done + stride, rows)
            scores = self.score(self.positions, (NEW,))
            scores[:, OLD] = self.scores[:, NEW]
            gains = scores[:, NEW] - scores[:, OLD]
            alive = np.mean(gains > gains.max() - CLIFF)
            if (
                done
                and self.rows[1] > done + 1
                and alive < FEWEST_ALIVE
                and self.halvings < MAX_HALVINGS
            ):
                stride, self.rows = (self.rows[1] - done) // 2, (0, done)
                self.halvings += 1
                continue
            self.scores, stride = scores, 2 * stride
            self._temper()

    def _temper(self) -> None:
        self.power = 0.0
        while self.power < 1.0:
            self.steps += 1
            gains = self.scores[:, NEW] - self.scores[:, OLD]
            if not np.isfinite(gains).any():
                raise ImpossibleData(
                    f"No parameter value that was tried can explain the first {self.rows[1]} rows. "
                    "Check the data for outliers and the priors' range, or allow more noise."
                )
            rise = (
                1.0 - self.power
                if self.steps >= MAX_STEPS
                else _largest_rise(gains, 1.0 - self.power)
            )
            self.power = 1.0 if rise == 1.0 - self.power else self.power + rise
            self.log_evidence += logsumexp(rise * gains) - np.log(len(gains))
            kept = resample(rise * gains, self.rng)
            self.positions, self.scores = self.positions[kept], self.scores[kept]
            self.memory.clear()
            self.move(0.3 + 1.2 * (1.0 - effective_share(rise * gains)))

    def move(self, distance: float) -> list[Array]:
        """Sweep until particles have had `distance` fresh draws each, or their worth in steps.

        Returns the log importance weights of the kernel proposals.
        """
        weights: list[Array] = []
        moved, acceptance = 0.0, 1.0
        for sweep in range(MAX_SWEEPS * (1 + self.effort)):
            if acceptance < POOR_ACCEPTANCE and sweep % 2:
                moved += self._sweep(None) / self.posterior.size
            else:
                acceptance = self._sweep(weights)
                moved += acceptance
            if moved >= distance * (1 + self.effort / 2):
                break
        return weights

    def freeze(self) -> None:
        """Fix the kernel proposal, and move until the particles have forgotten that they shaped it.

        A proposal that follows the particles drives them out of sparse modes a little too readily.
        """
        self.frozen = None
        self.move(0.3)
        halves = [self._remember(half) for half in HALVES]
        self.frozen = KernelMixture(*map(np.concatenate, zip(*halves, strict=True)))
        self.move(0.3)

    def _remember(self, half: slice) -> tuple[Array, Array]:
        """A half's positions and log targets, after those of its last sweeps at this target."""
        seen = self.memory.setdefault(half.start, deque(maxlen=REMEMBERED_SWEEPS))
        seen.append((self.positions[half].copy(), self.log_target(self.scores[half])))
        return np.vstack([each for each, _ in seen]), np.concatenate([each for _, each in seen])

    def _sweep(self, weights: list[Array] | None) -> float:
        """One Metropolis step for all: by kernel proposals, if given a list for their weights."""
        accepted = 0
        for own, other in (HALVES, HALVES[::-1]):
            positions, scores = self.positions[own], self.scores[own]
            if weights is None:
                trials = positions + differential_steps(
                    self.positions[other], len(positions), self.rng
                )
                forth = back = np.zeros(len(trials))
            else:
                mixture = self.frozen or KernelMixture(*self._remember(other))
                trials = mixture.draw(len(positions), self.rng)
                forth, back = np.split(
                    mixture.log_density(np.vstack([trials, positions]), leave_out=True), 2
                )
            trial_scores = self.score(trials, (NEW,) if self.power == 1.0 else (OLD, NEW))
            log_weights = self.log_target(trial_scores) - forth
            take = -self.rng.exponential(size=len(trials)) < log_weights - (
                self.log_target(scores) - back
            )
            positions[take], scores[take] = trials[take], trial_scores[take]
            accepted += int(take.sum())
            if weights is not None:
                weights.append(log_weights)
        return accepted / len(self.positions)


def run_smc(
    posterior: Posterior,
    shape: tuple[int, int],
    effort: int,
    accuracy: int,
    rng: np.random.Generator,
    report: Report | None,
) -> Sample:
    """Draw `(chains, draws)` from independent populations. More effort means more of everything."""
    chains, draws = shape
    count = PARTICLES * 3**effort * max(1, posterior.size // 4)
    halvings = max(int(np.log2(max(posterior.rows, 1) / FIRST_ROWS)), 0)
    stages = [max(posterior.rows, 1) >> k for k in range(halvings, -1, -1)]
    populations = []
    for chain, stream in enumerate(rng.spawn(chains)):
        populations.append(_from_prior(posterior, count, stages[0], accuracy, effort, stream))
        for rows in stages:
            populations[-1].add_rows(rows)
            if report:
                report(0.7 * (chain + rows / stages[-1]) / chains)
    for distance in HARVEST_DISTANCES:
        results = []
        for population in populations:
            results.append((*_harvest(population, draws, distance), population.steps))
            if report:
                report(0.7 + 0.3 * len(results) / chains)
        positions, evidence, steps = map(np.array, zip(*results, strict=True))
        stats = {"log_marginal_likelihood": evidence, "tempering_steps": steps}
        undefined = float(
            np.mean([share for each in populations for share in each.undefined] or 0.0)
        )
        sample = Sample("smc", positions, stats, undefined, bool(steps.max() >= MAX_STEPS))
        verdict = judge(sample)
        if not verdict.problems or verdict.r_hat > NEAR_MISS or sample.exhausted:
            break
    return sample


def _from_prior(
    posterior: Posterior,
    count: int,
    rows: int,
    accuracy: int,
    effort: int,
    rng: np.random.Generator,
) -> Population:
    """Prior draws, without those that cannot explain the first rows."""
    population = Population(
        posterior, accuracy, effort, rng, np.empty((0, posterior.size)), np.zeros((count, 3))
    )
    population.rows = (0, rows)
    rounds = 0
    while len(population.positions) < KEPT_SHARE * count and rounds < MAX_PRIOR_ROUNDS:
        rounds += 1
        draws = posterior.draw_prior(count, rng)
        possible = np.isfinite(population.score(draws, (NEW,)).sum(axis=1))
        population.positions = np.vstack([population.positions, draws[possible]])
    if not len(population.positions):
        raise ImpossibleData(
            f"None of {rounds * count} draws from the priors can explain the first {rows} rows. "
            "Check that the data are in the system's units, and the range of the priors."
        )
    population.log_evidence = np.log(len(population.positions) / (rounds * count))
    population.positions = population.positions[
        np.arange(count) * len(population.positions) // count
    ]
    population.rows = (0, 0)
    return population


def _harvest(population: Population, draws: int, distance: float) -> tuple[Array, float]:
    """Keep moving and record the particles. Returns the draws and the log evidence.

    A particle's states are kept next to each other, and to its siblings', so that what they share
    shows as autocorrelation and ArviZ's effective sample size is honest. The last proposals are an
    importance sample of the posterior, whose evidence carries no error from the earlier stages.
    """
    population.undefined.clear()
    population.freeze()
    records, weights = [], []
    for _ in range(-(-draws // len(population.positions))):
        weights += population.move(distance)
        records.append(population.positions.copy())
    positions = np.stack(records, axis=1).reshape(-1, population.posterior.size)
    log_weights, log_evidence = np.concatenate(weights), population.log_evidence
    if (
        np.isfinite(log_weights).any()
        and effective_share(log_weights) * len(log_weights) > TRUSTED_SIZE
    ):
        log_evidence = logsumexp(log_weights) - np.log(len(log_weights))
    return positions[np.arange(draws) * len(positions) // draws], log_evidence


def _largest_rise(gains: Array, most: float) -> float:
    """The largest power of the gains, up to `most`, that keeps enough of the possible particles."""
    gains = gains[np.isfinite(gains)]

    def spare(log_rise: float) -> float:
        return effective_share(np.exp(log_rise) * gains) - KEPT_SHARE

    if spare(np.log(most)) >= 0:
        return most
    return float(np.exp(brentq(spare, -np.log(np.ptp(gains)) - 1, np.log(most), xtol=0.01)))
