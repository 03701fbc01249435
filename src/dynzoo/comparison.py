"""Rank models of the same rows."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from loky import cpu_count
from scipy.special import softmax

from dynzoo.arguments import Seed
from dynzoo.filters.linear_system import is_diffuse
from dynzoo.filters.simulated import Simulated
from dynzoo.jit import Array
from dynzoo.likelihood import filtered_terms, times_of
from dynzoo.progress import progress_bar
from dynzoo.results import accuracy_of, fitted_data, flat_values, posterior_of
from dynzoo.sampling.evidence import log_evidence
from dynzoo.sampling.job import Job
from dynzoo.sampling.posterior import Posterior, Sample
from dynzoo.sampling.strategy import sample_posterior
from dynzoo.systems import Linear

BLOCKS, BLOCK_DRAWS = 20, 8  # of the predicted rows, whose scatter gives the prediction's error
PILOT = 2, 500  # chains and draws of the fit to the first rows
DECISIVE = 10.0  # nats. A gap that one block makes has an error as large as itself
PRIORS_NOTE = (
    "The evidence depends on the priors, however many rows there are: a wider prior lowers it. "
    "Leave-future-out prediction (lfo) depends on them far less."
)


@dataclass(frozen=True)
class Comparison:
    """What `compare` returns. It prints as its table and its notes."""

    table: pd.DataFrame
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(float_format="{:.2f}".format), "", *self.notes])


def compare(
    fits: Mapping[str, tuple[pm.Model, xr.DataTree]],
    *,
    start: float = 0.5,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Comparison:
    """Rank models by their evidence, and by how well they predict each later row from the past.

    Parameters
    ----------
    fits
        ``(model, idata)`` by name, for two or more models of the same rows.
    start
        The share of the rows that are only learnt from. Each model is fitted to those once more.
    random_seed, progressbar
        As for `fit`.

    Returns
    -------
    Comparison
        Its ``table`` has a row for each model, best first. ``log_evidence`` is log p(y), and
        ``probability`` the model's if all were equally likely before. ``lfo`` is the sum of
        log p(y[k] | y[:k]) over the later rows, with the parameters integrated out. Each has its
        ``rank`` from 1 and its Monte Carlo ``error``. ``lfo_gap`` is the distance to the best, and
        ``lfo_gap_error`` how far that would vary between series.

    Examples
    --------
    >>> import dynzoo as dz
    >>> y = dz.simulate(dz.systems.ar1, {"phi": 0.8, "tau": 1}, n=200, random_seed=1)["y"]
    >>> fits = {}
    >>> for name, priors in {"memory": {"sigma": 0}, "none": {"sigma": 0, "phi": 0}}.items():
    ...     model = dz.models.linear_gaussian(dz.systems.ar1, y, priors=priors)
    ...     fits[name] = model, dz.fit(model, random_seed=1, progressbar=False)
    >>> list(dz.compare(fits, random_seed=1, progressbar=False).table.index)
    ['memory', 'none']
    """
    rows = _check_comparable(fits)
    if not (0 < start < 1 and 2 <= (first := int(start * rows)) <= rows - 2):
        raise ValueError(f"start must leave two of the {rows} rows on each side, but is {start!r}.")
    ends = np.unique(np.linspace(first, rows, BLOCKS + 1).astype(int))
    records, blocks, notes = {}, {}, [PRIORS_NOTE]
    streams = np.random.default_rng(random_seed).spawn(len(fits))
    with ThreadPoolExecutor(cpu_count()) as threads, progress_bar(progressbar) as announce:
        for (name, (model, idata)), rng in zip(fits.items(), streams, strict=True):
            posterior, accuracy = Posterior(model, threads), accuracy_of(idata)
            sample = posterior.sample_from(idata, flat_values(model, idata)[0])
            with np.errstate(invalid="ignore"):
                whole = log_evidence(posterior, sample, accuracy, rng)
                early = sample_posterior(
                    posterior.first(first), Job(PILOT, cpu_count(), rng, announce)
                )
                part = log_evidence(posterior.first(first), early.sample, accuracy, rng)
            blocks[name] = _block_terms(posterior, sample, ends, accuracy, rng)
            is_proper = _is_proper(posterior)
            records[name] = {
                "log_evidence": whole[0] if is_proper else np.nan,
                "evidence_error": whole[1] if is_proper else np.nan,
                "lfo": whole[0] - part[0] if whole[0] > -np.inf else whole[0],
                "lfo_error": np.hypot(whole[1], part[1]),
            }
            if not is_proper:
                notes.append(
                    f"{name} has a diffuse start or an improper prior, and so no evidence."
                )
            if problems := "; ".join(filter(None, [idata.attrs["problems"], *early.problems])):
                notes.append(f"Do not trust the figures of {name}: {problems}.")
    table = _ranked(pd.DataFrame(records).T, blocks)
    gaps = table["lfo_gap"]
    if close := list(
        gaps.index[(gaps > 0) & (gaps < np.minimum(2 * table["lfo_gap_error"], DECISIVE))]
    ):
        notes.append(f"In prediction, {', '.join(close)} cannot be told from the best.")
    if table["lfo"].idxmax() != table.index[0]:
        notes.append("The evidence and the prediction put different models first.")
    return Comparison(table, tuple(notes))


def _check_comparable(fits: Mapping[str, tuple[pm.Model, xr.DataTree]]) -> int:
    """The number of rows, if all the fits are of the same."""
    pairs = fits.values() if isinstance(fits, Mapping) else ()
    if len(pairs) < 2 or not all(
        isinstance(each, tuple | list) and len(each) == 2 for each in pairs
    ):
        raise TypeError('compare takes two or more fits, as {"name": (model, idata), ...}.')
    seen = {}
    for name, (model, idata) in fits.items():
        terms = filtered_terms(model)
        posterior_of(model, idata)
        if any(isinstance(term.filter, Simulated) for term in terms):
            raise ValueError(
                f"{name} is a likelihood-free fit. It matches summaries and not rows, so it has no "
                "evidence to compare."
            )
        if len(terms) < len(model.observed_RVs):
            raise ValueError(f"{name} has observations besides its series, so its rows are others.")
        for term in terms:
            fitted = fitted_data(idata, term)
            if not np.array_equal(np.ravel(fitted), term.data[0].ravel(), equal_nan=True):
                raise ValueError(f"The fit of {name} is not of its model's data.")
        # A map fills skipped times with gaps and a flow does not, so rows are told by their number.
        seen[name] = (
            [
                (term.data[0].shape, np.nan_to_num(term.data[0], nan=np.inf).tobytes())
                for term in terms
            ],
            [list(times_of(model, term)) for term in terms],
            {term.filter.family.data == "counts" for term in terms},
        )
    (first, known), *others = seen.items()
    for name, each in others:
        if each[:2] != known[:2]:
            raise ValueError(
                f"{first} and {name} were fitted to different rows or times. Fit both to one "
                'series, with NaN in its gaps. For logarithms, use family="lognormal".'
            )
        if each[2] != known[2]:
            raise ValueError(
                f"One of {first} and {name} gives probabilities of counts and the other densities, "
                "which cannot be compared."
            )
    return max(map(len, known[1]))


def _is_proper(posterior: Posterior) -> bool:
    linear = [term for term in posterior.terms if isinstance(term.filter.system, Linear)]
    flat = any(
        isinstance(v.owner.op, pm.Flat.rv_type | pm.HalfFlat.rv_type)
        for v in posterior.model.free_RVs
    )
    return not (
        flat or posterior.model.potentials or any(is_diffuse(term.data[2]) for term in linear)
    )


def _block_terms(
    posterior: Posterior, sample: Sample, ends: Array, accuracy: int, rng: np.random.Generator
) -> Array:
    """The log-likelihood of each block of rows given the earlier ones, over a few draws."""
    positions = rng.permutation(sample.positions.reshape(-1, posterior.size))[:BLOCK_DRAWS]
    thetas = posterior.parts(positions)[2]
    totals = np.array([posterior.strongest.filtered(thetas, int(end), accuracy) for end in ends])
    return np.ma.masked_invalid(np.diff(totals, axis=0)).mean(axis=1).filled(np.nan)


def _ranked(table: pd.DataFrame, blocks: Mapping[str, Array]) -> pd.DataFrame:
    best, has_evidence = table["lfo"].idxmax(), table["log_evidence"].notna()
    table["lfo_gap"] = table["lfo"].max() - table["lfo"]
    gaps = {name: blocks[str(best)] - each for name, each in blocks.items()}
    table["lfo_gap_error"] = pd.Series(
        {k: np.sqrt(len(v)) * v.std(ddof=1) for k, v in gaps.items()}
    )
    table.insert(2, "probability", softmax(table["log_evidence"]) if has_evidence.all() else np.nan)
    for place, name, column in ((0, "evidence_rank", "log_evidence"), (4, "lfo_rank", "lfo")):
        table.insert(place, name, table[column].rank(ascending=False, method="min").astype("Int64"))
    return table.sort_values("log_evidence" if has_evidence.all() else "lfo", ascending=False)
