"""Choose a sampler, and try harder for as long as the checks fail and something is left to try."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dynzoo.filters.contract import DEFAULT_ACCURACY
from dynzoo.progress import Report
from dynzoo.sampling.checks import Verdict, judge, lost_orbit
from dynzoo.sampling.correction import Correction, Rung, carry_over, correct, noise_of
from dynzoo.sampling.nuts import run_nuts
from dynzoo.sampling.population import ImpossibleData
from dynzoo.sampling.posterior import Posterior, Sample
from dynzoo.sampling.smc import run_smc
from dynzoo.sampling.start import Start, find_start, has_light_tails, start_from

MAX_STEERING_ACCURACY = 2  # each level costs about four times the last
MAX_SMC_SIZE = 20  # unknowns beyond which NUTS, however badly it mixes, does better
EASY_SMC_SIZE = 5  # and up to which SMC costs about what NUTS does
NUTS = [("nuts", effort) for effort in range(3)]
SMC = [("smc", effort) for effort in range(2)]
# The sd of a Monte Carlo log-likelihood up to which it can weigh draws, and can steer a sampler.
PRECISE, USABLE = 0.5, 1.5


@dataclass(frozen=True)
class Outcome:
    sample: Sample
    verdict: Verdict
    correction: Correction | None
    accuracy: int  # to which the draws hold
    history: list[str]
    methods: str = ""  # that steered the sampler
    misfit: str = ""  # a warning, if the sampler itself saw that the data do not fit
    attrs: dict[str, Any] = field(default_factory=dict)  # that this sampler alone records

    @property
    def problems(self) -> list[str]:
        if self.correction is None or self.correction.succeeded:
            return self.verdict.problems
        change = f"{self.correction.error:.2g}"
        return [*self.verdict.problems, f"a tighter filter changes the log-likelihood by {change}"]


@dataclass(frozen=True)
class Job:
    """What stays the same from one attempt to the next."""

    shape: tuple[int, int]
    cores: int
    rng: np.random.Generator
    announce: Callable[[str], Report | None]
    earlier: tuple[Sample, int] | None = None  # a sample given the first so many rows
    history: list[str] = field(default_factory=list)


def sample_posterior(posterior: Posterior, job: Job) -> Outcome:
    """The first outcome without problems, or else the last."""
    if not any(each.method.judges for each in posterior.filters):
        return _persist(posterior, job)
    strong, accuracy = posterior.strongest, 0
    try:
        outcome = _persist(posterior.using(lambda method: method.guide), job, guided=True)
    except ImpossibleData:
        job.history.append("The approximation lost the data")
        return _persist(strong, job)
    if not outcome.problems or posterior.size > MAX_SMC_SIZE:
        return outcome
    while strong.random and accuracy < MAX_STEERING_ACCURACY:
        if noise_of((strong, accuracy), outcome.sample, job.rng) < USABLE:
            break
        accuracy += 1
    return _persist(strong, job, accuracy)


def _persist(posterior: Posterior, job: Job, accuracy: int = 0, guided: bool = False) -> Outcome:
    """Go through the samplers and the accuracies for one choice of filters."""
    job.announce("Compiling")
    for each in posterior.filters:
        each.load("likelihood")
    if job.earlier is None:
        start = find_start(posterior, 0, job.rng) if posterior.differentiable else None
        plan = _attempts(posterior, start, job.rng)
    else:
        by_nuts = posterior.differentiable and "energy" in job.earlier[0].stats
        start = start_from(job.earlier[0].positions) if by_nuts else None
        plan = [("reweighting", 0)] * (not posterior.random) + NUTS[:2] * by_nuts + SMC
    peaks = start.peaks if start else ()
    while True:
        sampler, effort = plan[0]
        can_tighten = not (posterior.exact or guided) and accuracy < MAX_STEERING_ACCURACY
        work = posterior.rows * 6 ** (accuracy + 1)
        can_tighten &= all(work < each.method.affordable for each in posterior.filters)
        name = sampler.upper() + f" on {posterior.methods}" * bool(guided or job.history)
        name += f" (effort {effort}, accuracy {accuracy})" * bool(job.history)
        report = job.announce(name)
        try:
            if job.earlier is not None and sampler == "reweighting":
                carried = carry_over((posterior, accuracy), job.earlier[0], job.rng)
                if carried is None:
                    plan = plan[1:]
                    continue
                sample = carried
            elif start is not None and sampler == "nuts":
                sample = run_nuts(
                    posterior, start, job.shape, effort, accuracy, job.cores, job.rng, report
                )
            else:
                sample = run_smc(
                    posterior,
                    job.shape,
                    effort,
                    accuracy,
                    job.rng,
                    report,
                    None if effort else job.earlier,
                )
        except ImpossibleData:
            if not can_tighten:
                raise
            job.history.append(f"{name}: the filter lost the data")
            accuracy += 1
            continue
        correction = _correct(posterior, sample, accuracy, guided, job)
        sample = correction.sample if correction else sample
        verdict, lost = judge(sample), lost_orbit(posterior, sample, peaks)
        verdict = replace(verdict, problems=verdict.problems + lost)
        held = accuracy + bool(correction and correction.reweighted)
        outcome = Outcome(sample, verdict, correction, held, job.history, posterior.methods)
        job.history.append(f"{name}: {'; '.join(outcome.problems) or 'passed'}")
        # Neither a tighter filter nor more particles find a posterior that SMC has lost.
        hopeless = sample.exhausted or (lost and sampler == "smc") or sample.widening > 1
        uncorrected = correction is not None and not correction.succeeded
        if uncorrected and can_tighten and not hopeless:
            accuracy += 1
            continue
        plan = plan[1:]
        if not (verdict.problems and plan) or hopeless or uncorrected:
            return outcome
        if sampler == "nuts":
            start = start_from(sample.positions)


def _correct(
    posterior: Posterior, sample: Sample, accuracy: int, guided: bool, job: Job
) -> Correction | None:
    if posterior.exact or sample.widening > 1:
        return None
    job.announce("Checking the filter")
    coarse = posterior, accuracy
    if guided:
        return correct(coarse, _judge_for(posterior, sample, job.rng), sample, job.rng)
    if posterior.random:  # and unbiased, so only its noise can do harm
        noise = noise_of(coarse, sample, job.rng)
        return Correction(sample, noise, np.nan, False, noise < USABLE, posterior.methods)
    return correct(coarse, (posterior, accuracy + 1), sample, job.rng)


def _judge_for(posterior: Posterior, sample: Sample, rng: np.random.Generator) -> Rung:
    """Particles, if few enough are precise. A small tau needs many, but no more components."""
    first = posterior.using(lambda method: method.judges[0] if method.judges else None)
    last = posterior.strongest
    for accuracy in range(MAX_STEERING_ACCURACY + 1 if last.random else DEFAULT_ACCURACY + 1):
        if noise_of((first, accuracy), sample, rng) < PRECISE:
            return first, accuracy
    return last, MAX_STEERING_ACCURACY if last.random else DEFAULT_ACCURACY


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
