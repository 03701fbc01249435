"""Choose a sampler, and try harder for as long as the checks fail and something is left to try."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dynzoo.progress import Report
from dynzoo.sampling.checks import Verdict, judge, lost_orbit
from dynzoo.sampling.correction import Correction, correct
from dynzoo.sampling.nuts import run_nuts
from dynzoo.sampling.posterior import Posterior, Sample
from dynzoo.sampling.smc import ImpossibleData, run_smc
from dynzoo.sampling.start import Start, find_start, has_light_tails, start_from

MAX_STEERING_ACCURACY = 2  # each level costs about four times the last
MAX_SMC_SIZE = 20  # unknowns beyond which NUTS, however badly it mixes, does better
EASY_SMC_SIZE = 5  # and up to which SMC costs about what NUTS does
NUTS = [("nuts", effort) for effort in range(3)]
SMC = [("smc", effort) for effort in range(2)]


@dataclass(frozen=True)
class Outcome:
    sample: Sample
    verdict: Verdict
    correction: Correction | None
    accuracy: int
    history: list[str]

    @property
    def problems(self) -> list[str]:
        if self.correction is None or self.correction.succeeded:
            return self.verdict.problems
        change = f"{self.correction.error:.2g}"
        return [*self.verdict.problems, f"a tighter filter changes the log-likelihood by {change}"]


def sample_posterior(
    posterior: Posterior,
    shape: tuple[int, int],
    cores: int,
    rng: np.random.Generator,
    announce: Callable[[str], Report | None],
) -> Outcome:
    """The first outcome without problems, or else the last."""
    announce("Compiling")
    for term in posterior.terms:
        term.filter.load("likelihood")
    start = find_start(posterior, 0, rng) if posterior.differentiable else None
    plan = _attempts(posterior, start, rng)
    peaks = start.peaks if start else ()
    accuracy = 0
    history: list[str] = []
    while True:
        sampler, effort = plan[0]
        can_tighten = not posterior.exact and accuracy < MAX_STEERING_ACCURACY
        name = sampler.upper() + f" (effort {effort}, accuracy {accuracy})" * bool(history)
        report = announce(name)
        try:
            if start is not None and sampler == "nuts":
                sample = run_nuts(posterior, start, shape, effort, accuracy, cores, rng, report)
            else:
                sample = run_smc(posterior, shape, effort, accuracy, rng, report)
        except ImpossibleData:
            if not can_tighten:
                raise
            history.append(f"{name}: the filter lost the data")
            accuracy += 1
            continue
        correction = None if posterior.exact else correct(posterior, sample, accuracy, rng)
        sample = correction.sample if correction else sample
        verdict, lost = judge(sample), lost_orbit(posterior, sample, peaks)
        verdict = replace(verdict, problems=verdict.problems + lost)
        outcome = Outcome(sample, verdict, correction, accuracy, history)
        history.append(f"{name}: {'; '.join(outcome.problems) or 'passed'}")
        # Neither a tighter filter nor more particles find a posterior that SMC has lost.
        hopeless = sample.exhausted or (lost and sampler == "smc")
        if correction and not correction.succeeded and can_tighten and not hopeless:
            accuracy += 1
            continue
        plan = plan[1:]
        if not (verdict.problems and plan) or hopeless:
            return outcome
        if sampler == "nuts":
            start = start_from(sample.positions)


def _attempts(
    posterior: Posterior, start: Start | None, rng: np.random.Generator
) -> list[tuple[str, int]]:
    """The samplers to try in turn, each with its effort."""
    if start is None:
        return SMC
    if not posterior.terms or posterior.size > MAX_SMC_SIZE:
        return NUTS
    if not start.one_mode:
        return SMC
    if posterior.size > EASY_SMC_SIZE:
        return NUTS[:2] + SMC
    # With an exact filter, trying NUTS costs less than asking whether it will work.
    return NUTS[:1] + SMC if posterior.exact or has_light_tails(posterior, start, rng) else SMC
