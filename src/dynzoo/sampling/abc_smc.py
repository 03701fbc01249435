"""Approximate Bayesian computation, by generations of importance samples.

Each generation proposes near the last one's particles, learns a distance from its own simulations,
and keeps the nearest. A simulation must pass every earlier generation's test as well, since a
distance that was learnt in one region means nothing outside it. The chains share these tests, so
that they have one target, but never share a particle.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from dynzoo.jit import Array
from dynzoo.sampling.particles import Particles, Simulations
from dynzoo.sampling.population import ImpossibleData
from dynzoo.sampling.proposals import KernelMixture
from dynzoo.sampling.reduction import Reduction, learn_reduction

ROUND = 4000  # simulations at a time, over all chains
PER_SUMMARY = 20  # and at least this many for each term of the regression
FEWEST_ROUNDS = 10  # that a budget is cut into
SMALLEST_ROUND = 200  # for a chain
KEPT_SHARE = 0.1  # of a round, as a chain's particles
FEWEST_PARTICLES = 10
TRAINING_SHARE = 0.75  # the nearest simulations, over which a linear regression holds best
CHEAP_SHARE = 0.25  # of the budget, which is worth spending on a blur that is already small
SHARPER = 3.0  # how much further it is then cut
WEIGHT_LOSS = 2.0  # particles for each effective one, in planning the budget

type Test = tuple[Reduction, float]  # a distance, and its tolerance


@dataclass(frozen=True)
class Generation:
    """Each chain's particles, whose simulations passed all the tests."""

    chains: list[Particles]
    tests: tuple[Test, ...]
    reduction: Reduction  # the latest, which may be newer than the last test's
    blur: float  # how far it still tells the particles' simulations apart, in posterior sds
    survival: float  # the share of simulations that did not escape
    weighted: bool  # the first generation is not, and may only steer

    @property
    def tolerance(self) -> float:
        return self.tests[-1][1]


def round_size(simulations: Simulations, chains: int) -> int:
    """The simulations that a chain runs at a time."""
    most = simulations.budget // (FEWEST_ROUNDS * chains)
    if most < SMALLEST_ROUND:
        raise ValueError(
            f"simulations={simulations.budget} is too few for {chains} chains. Allow at least "
            f"{SMALLEST_ROUND * FEWEST_ROUNDS} for each."
        )
    wanted = max(ROUND, PER_SUMMARY * len(simulations.observed)) // chains
    return min(max(wanted, ROUND // 4), most)


def narrow(
    simulations: Simulations,
    streams: Sequence[np.random.Generator],
    sharp: float,
    limit: int,
    reserve: float,
) -> Generation:
    """Add tests until the blur is down to `sharp`.

    It stops sooner if `limit` simulations would not leave enough for `reserve` effective particles.
    """
    size = round_size(simulations, len(streams))
    kept, cost = int(KEPT_SHARE * size), size * len(streams)
    last: Generation | None = None
    while True:
        proposals = [last.chains[i].proposal(x) if last else None for i, x in enumerate(streams)]
        tests, start = last.tests if last else (), simulations.used
        chains: list[Particles] = []
        tried: list[Particles] = []
        while not chains or (min(map(len, chains)) < 2 * kept and simulations.used + cost <= limit):
            rounds = [
                simulate_round(simulations, proposal, tests, size, rng)
                for proposal, rng in zip(proposals, streams, strict=True)
            ]
            tried += [every for every, _ in rounds]
            chains = [Particles.join([*chains[i : i + 1], x]) for i, (_, x) in enumerate(rounds)]
            if not sum(map(len, tried)):
                break
        spent, fewest = simulations.used - start, min(map(len, chains))
        if fewest < FEWEST_PARTICLES:
            if last is None:
                raise _all_escaped(simulations, sum(map(len, chains)))
            return last
        reduction = _learn(Particles.join(tried), tests, simulations.observed)
        blur = _blur(reduction(Particles.join(chains).summaries))
        survival = sum(map(len, tried)) / spent
        present = Generation(chains, tests, reduction, blur, survival, weighted=bool(last))
        # Another test at least halves the share that pass, for a generation and for the result.
        ahead = 2 * spent / fewest * (2 * kept + WEIGHT_LOSS * reserve)
        # The adjustment cannot mend several modes or a changing shape, so cheap cuts go on.
        cheap = ahead < CHEAP_SHARE * limit or fewest * len(streams) > 2 * KEPT_SHARE * spent
        sharp_enough = blur <= (sharp / SHARPER if cheap else sharp)
        if last and (sharp_enough or simulations.used + max(ahead, cost) > limit):
            return present
        last = _tightened(present, min(kept, max(fewest // 2, FEWEST_PARTICLES)))
        if simulations.used + cost > limit:
            return last


def simulate_round(
    simulations: Simulations,
    proposal: KernelMixture | None,
    tests: Sequence[Test],
    count: int,
    rng: np.random.Generator,
) -> tuple[Particles, Particles]:
    """All the simulations that did not escape, and those that pass the tests with their weights.

    Without a `proposal` they come from the prior, and serve only to steer the next generation.
    """
    if proposal is None:
        positions = simulations.posterior.draw_prior(count, rng)
    else:
        positions = proposal.draw(count, rng)
    log_prior, summaries = simulations.run(positions, rng)
    passed = every = Particles(positions, log_prior, summaries[:, 0])[~np.isnan(summaries[:, 0, 0])]
    for reduction, tolerance in reversed(tests):
        passed = passed[reduction.distance(passed.summaries) <= tolerance]
    if proposal is None:
        return every, replace(passed, log_weights=np.zeros(len(passed)))
    log_weights = passed.log_weights - proposal.log_density(passed.positions)
    return every, replace(passed, log_weights=log_weights)


def adjusted(chains: Sequence[Particles], reduction: Reduction) -> list[Particles]:
    """Move each particle to where it would be had its simulation matched the data exactly.

    This takes out the widening by the tolerance, to first order (Beaumont, Zhang and Balding 2002).
    """
    pooled = Particles.join(chains)
    roots = np.sqrt(softmax(pooled.log_weights))[:, None]
    design = np.column_stack([np.ones(len(pooled)), reduction(pooled.summaries)])
    design[:, 1:] -= roots.T**2 @ design[:, 1:]
    slopes = np.linalg.lstsq(roots * design, roots * pooled.positions, rcond=1e-9)[0][1:]
    return [replace(x, positions=x.positions - reduction(x.summaries) @ slopes) for x in chains]


def _learn(tried: Particles, tests: Sequence[Test], observed: Array) -> Reduction:
    if tests:
        distances = tests[-1][0].distance(tried.summaries)
        tried = tried[distances <= np.quantile(distances, TRAINING_SHARE)]
    return learn_reduction(tried.positions, tried.summaries, observed)


def _blur(reduced: Array) -> float:
    """The standard deviation along the widest direction."""
    return float(np.linalg.norm(reduced - reduced.mean(axis=0), 2) / np.sqrt(len(reduced)))


def _tightened(generation: Generation, kept: int) -> Generation:
    """Add the test with the least tolerance that leaves every chain `kept` particles."""
    distances = [generation.reduction.distance(each.summaries) for each in generation.chains]
    tolerance = max(float(np.sort(each)[kept - 1]) for each in distances)
    return replace(
        generation,
        chains=[x[d <= tolerance] for x, d in zip(generation.chains, distances, strict=True)],
        tests=(*generation.tests, (generation.reduction, tolerance)),
    )


def _all_escaped(simulations: Simulations, left: int) -> ImpossibleData:
    failures = [x for each in simulations.filters if (x := getattr(each, "failure", None))]
    cause = f" The simulator's function raised {failures[0]!r}." if failures else ""
    return ImpossibleData(
        f"Only {left} of {simulations.used} simulations from the priors gave a finite series with "
        f"finite summaries.{cause} Narrow the priors to values that keep the system bounded."
    )
