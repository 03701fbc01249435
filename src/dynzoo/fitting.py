"""Fit a model, and return a result that says whether it can be trusted."""

import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version

# Its import inspects every loaded module for each frame of the stack, so it is quickest first.
import arviz_base  # noqa: F401
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from loky import cpu_count

from dynzoo.arguments import Seed, check_count
from dynzoo.filters.contract import DEFAULT_ACCURACY
from dynzoo.graphs import value_of
from dynzoo.priors.forms import fixed_values
from dynzoo.progress import progress_bar
from dynzoo.results import flat_values
from dynzoo.sampling.evidence import log_evidence
from dynzoo.sampling.job import Job, Outcome
from dynzoo.sampling.likelihood_free import is_simulated, sample_by_simulation
from dynzoo.sampling.misfit import NO_PATH, find_misfit
from dynzoo.sampling.posterior import Posterior
from dynzoo.sampling.strategy import sample_posterior
from dynzoo.storage import FORMAT_VERSION

MIN_DRAWS = 20


class ConvergenceWarning(UserWarning):
    """Every sampler was tried, and the result still fails a check."""


class MisfitWarning(UserWarning):
    """The posterior is right for the model, but the model does not explain the data."""


def fit(
    model: pm.Model,
    *,
    draws: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """Sample a model's posterior.

    It takes NUTS where the likelihood has a gradient and one mode, and otherwise SMC that adds the
    data in stages. It checks the draws, and tries harder by itself when a check fails.

    Parameters
    ----------
    model
        A model that a factory built or added to.
    draws, chains
        The size of the result. Chains are independent under both samplers.
    cores
        How many to use; by default all. The result does not depend on it.
    random_seed
        An integer or a NumPy Generator.
    progressbar
        Whether to show one.

    Returns
    -------
    xarray.DataTree
        With the groups ``posterior``, ``sample_stats`` and ``observed_data``. Its attribute
        ``converged`` is 1 if every check passed, and ``problems`` names those that did not.

    Warns
    -----
    ConvergenceWarning
        If the last attempt still fails a check.
    MisfitWarning
        If no orbit of a deterministic system explains the data.

    Examples
    --------
    >>> import dynzoo as dz
    >>> data = dz.simulate(dz.systems.quadratic, {"a": 1.85, "sigma": 0.1}, n=200, random_seed=1)
    >>> model = dz.models.berliner(dz.systems.quadratic, data["y"])
    >>> idata = dz.fit(model, random_seed=1, progressbar=False)
    >>> idata.attrs["converged"], round(idata.posterior["a"].mean().item(), 2)
    (1, 1.85)
    """
    shape = check_count(chains, "chains"), check_count(draws, "draws", MIN_DRAWS)
    return run_fit(model, shape, cores, random_seed, progressbar)


def run_fit(
    model: pm.Model,
    shape: tuple[int, int],
    cores: int | None,
    random_seed: Seed,
    progressbar: bool,
    earlier: tuple[xr.DataTree, int] | None = None,
) -> xr.DataTree:
    """`fit`, which may build on an `earlier` one of that many rows."""
    cores = cpu_count() if cores is None else check_count(cores, "cores")
    rng = np.random.default_rng(random_seed)
    threads = ThreadPoolExecutor(cores)
    try:
        posterior = Posterior(model, threads if cores > 1 else None)
        with progress_bar(progressbar) as announce, np.errstate(invalid="ignore"):
            job = Job(shape, cores, rng, announce)
            if earlier is not None:
                sample = posterior.sample_from(earlier[0], flat_values(model, earlier[0])[0])
                # Stored densities are of the old coordinates, which other bounds would change.
                then, now = json.loads(earlier[0].attrs["first_position"]), sample.positions[0, 0]
                if len(then) == len(now) and np.allclose(then, now, rtol=1e-6, atol=1e-9):
                    job = replace(job, earlier=(sample, earlier[1]))
            sampler = sample_by_simulation if is_simulated(posterior) else sample_posterior
            outcome = _with_misfit(posterior, sampler(posterior, job), rng)
    finally:
        threads.shutdown(cancel_futures=True)
    if outcome.problems:
        warnings.warn(
            f"Do not trust this fit: {'; '.join(outcome.problems)}. The model may not suit the "
            "data, or the data may not determine its parameters.",
            ConvergenceWarning,
            stacklevel=3,
        )
    if outcome.misfit:
        warnings.warn(outcome.misfit, MisfitWarning, stacklevel=3)
    return _as_tree(posterior, outcome)


def _with_misfit(posterior: Posterior, outcome: Outcome, rng: np.random.Generator) -> Outcome:
    accuracy = max(outcome.accuracy, DEFAULT_ACCURACY)
    reason = find_misfit(posterior, outcome.sample, accuracy, rng)
    # Where the filter failed its check, the paths may be at fault rather than the data.
    is_in_doubt = reason == NO_PATH and outcome.correction and not outcome.correction.succeeded
    if not reason or is_in_doubt:
        return outcome
    evidence, _ = log_evidence(posterior, outcome.sample, accuracy, rng)
    message = (
        f"No orbit of the system explains these data: {reason}. The log evidence is "
        f"{evidence:.1f}. If the dynamics may be noisy, fit dynzoo.models.meyer_christensen."
    )
    attrs = {"log_evidence": evidence, "widening": outcome.sample.widening}
    return replace(outcome, misfit=message, attrs=attrs)


def _as_tree(posterior: Posterior, outcome: Outcome) -> xr.DataTree:
    model, sample = posterior.model, outcome.sample
    sample_dims = ("chain", "draw")
    observed = {each.name: value_of(model.rvs_to_values[each]) for each in model.observed_RVs}
    groups = {
        "posterior": _dataset(model, posterior.natural(sample.positions), sample_dims),
        "sample_stats": _dataset(model, sample.stats, sample_dims),
        "observed_data": _dataset(model, observed, ()),
    }
    data = {
        each.name: value_of(each) for each in model.data_vars if each not in model.values_to_rvs
    }
    if data:
        groups["constant_data"] = _dataset(model, data, ())
    attrs = {
        "format_version": FORMAT_VERSION,
        "dynzoo_version": version("dynzoo"),
        "model": model.str_repr(),
        "fixed": json.dumps(fixed_values(model)),
        "method": outcome.methods,
        "sampler": sample.sampler,
        "converged": int(not outcome.problems),
        "problems": "; ".join(outcome.problems),
        "misfit": int(bool(outcome.misfit)),
        "misfit_reason": outcome.misfit,
        "attempts": "\n".join(outcome.history),
        "first_position": json.dumps(sample.positions[0, 0].tolist()),
        "r_hat": outcome.verdict.r_hat,
        "ess": outcome.verdict.ess,
        "divergences": outcome.verdict.divergences,
        **outcome.attrs,
    }
    if correction := outcome.correction:
        attrs |= {
            "accuracy": outcome.accuracy,
            "corrected_by": correction.judge,
            "filter_error": correction.error,
            "pareto_k": correction.pareto_k,
        }
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})


def _dataset(
    model: pm.Model, arrays: dict[str, np.ndarray], leading: tuple[str, ...]
) -> xr.Dataset:
    variables, coords = {}, {}
    for name, array in arrays.items():
        named = [*leading, *model.named_vars_to_dims.get(name, ()), *[None] * array.ndim]
        dims = [
            dim or f"{name}_dim_{axis - len(leading)}"
            for axis, dim in enumerate(named[: array.ndim])
        ]
        variables[name] = dims, array
        for dim, size in zip(dims, array.shape, strict=True):
            coords[dim] = pd.Index(model.coords.get(dim) or np.arange(size))
    return xr.Dataset(variables, coords)
