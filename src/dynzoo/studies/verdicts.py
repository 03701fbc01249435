"""Say of each parameter whether its posterior concentrates, and where.

Nearly every posterior narrows at first, as it leaves the prior. So the verdict rests on the later
half of the sizes: the sd must still be falling there, and the error must be no larger than the sd
accounts for. Coverage plays no part, as no central interval holds a truth at its prior's edge.
"""

import numpy as np
import xarray as xr
from scipy import stats

from dynzoo.jit import Array
from dynzoo.studies.measures import PROBABILITY
from dynzoo.studies.rates import estimate_rate

ON_TRUTH = "concentrates on the truth"
ELSEWHERE = "concentrates elsewhere"
CONCENTRATES = "concentrates"  # with no truth to compare with
NOT = "does not concentrate"
UNKNOWN = "cannot tell"

SLOWEST_USUAL = 0.25  # the rate of a noise's sd whose true value is 0
FLAT = 0.1  # at this rate, ten times the rows take only a fifth off the sd
LEAST_SPAN = 2.0  # between sizes, for the sd's fall to show above the sampler's noise
# The median error in sds. A right posterior gives 0.7, and up to about 2 at the prior's edge.
NEAR, FAR = 2.0, 3.0
SIGNIFICANCE = 0.05  # of the test that the errors lean to one side


def with_verdicts(study: xr.Dataset) -> xr.Dataset:
    """Add `verdict` and `evidence`."""
    sizes, pairs = study["n"].values, []
    for name in study["param"].values:
        each = study.sel(param=name)
        pairs.append(judge(sizes, each["sd"].values, each["error"].values))
    verdicts, evidence = np.array(pairs, dtype=str).reshape(-1, 2).T
    return study.assign(verdict=("param", verdicts), evidence=("param", evidence))


def judge(sizes: Array, sds: Array, errors: Array) -> tuple[str, str]:
    """A verdict and its evidence, from `(sizes, replicates)` arrays with NaN for failed fits."""
    counted = ~np.isnan(sds)
    usable = counted.mean(axis=1) > 0.5
    if not usable[-1] or (usable.sum() < 2 and len(sizes) > 1):
        return UNKNOWN, (
            f"{np.sum(~counted)} of {counted.size} fits failed, among them half or more of those "
            f"at {', '.join(f'{n:,}' for n in sizes[~usable])} rows."
        )
    sizes, sds, errors = sizes[usable], sds[usable], errors[usable]
    if sizes[-1] < LEAST_SPAN * sizes[0]:
        return UNKNOWN, "The largest size must be at least twice the smallest whose fits count."
    start = min((len(sizes) - 1) // 2, np.flatnonzero(LEAST_SPAN * sizes <= sizes[-1])[-1])
    verdict, evidence, rate = _narrowing(sizes, sds, start)
    if verdict != CONCENTRATES or np.isnan(errors[-1]).all():
        return verdict, evidence
    verdict, place = _location(sizes[start:], sds[start:], errors[start:], rate)
    return verdict, f"{evidence} {place}"


def _narrowing(sizes: Array, sds: Array, start: int) -> tuple[str, str, float]:
    """Whether the sd still falls from `sizes[start]` on, and at which rate."""
    if np.nanmedian(sds[-1]) == 0:  # as a discrete quantity's can be
        return CONCENTRATES, f"At {sizes[-1]:,} rows all draws are equal.", np.inf
    rate, low, high = estimate_rate(sizes[start:], sds[start:], PROBABILITY)
    overall, overall_low, _ = estimate_rate(sizes, sds, PROBABILITY)
    first, last = np.nanmedian(sds[[start, -1]], axis=1)
    interval = "" if np.isnan(low) else f" ({low:.2f} to {high:.2f})"
    evidence = (
        f"From {sizes[start]:,} to {sizes[-1]:,} rows the sd goes from {first:.2g} to {last:.2g}, "
        f"at the rate {rate:.2f}{interval}."
    )
    # Under chaos single steps scatter widely about a fall that is plain over all the sizes.
    keeps_pace = overall_low > FLAT and rate > overall / 2
    if rate >= FLAT and (not low <= 0 or keeps_pace):
        return CONCENTRATES, evidence, rate
    if rate < FLAT and high < SLOWEST_USUAL:
        return NOT, evidence, rate
    return UNKNOWN, f"{evidence} That leaves it open: add replicates or larger sizes.", rate


def _location(sizes: Array, sds: Array, errors: Array, rate: float) -> tuple[str, str]:
    """Whether a posterior that narrows at `rate` does so around the truth."""
    counted = ~np.isnan(errors[-1])
    last, spread = errors[-1, counted], sds[-1, counted]
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = np.median(np.where(last == 0, 0, np.abs(last) / spread))
    evidence = f"At {sizes[-1]:,} rows the mean is {distance:.1f} sd from the truth"
    if distance <= NEAR:
        return ON_TRUTH, f"{evidence}."
    typical = np.sqrt(np.nanmean(errors**2, axis=1))
    closing = estimate_rate(sizes, typical[:, None], PROBABILITY)[0]
    evidence += f", and its error of {typical[-1]:.2g} falls at the rate {closing:.2f}"
    follows = closing > rate / 2
    if distance <= FAR and follows:
        return ON_TRUTH, f"{evidence}."
    if distance > FAR and not follows:
        return ELSEWHERE, f"{evidence}."
    if follows and len(last) > 2 and stats.ttest_1samp(last, 0).pvalue > SIGNIFICANCE:
        return ON_TRUTH, f"{evidence}. The posterior is too narrow for its error."
    return UNKNOWN, f"{evidence}. Larger sizes would show whether a bias stays."
