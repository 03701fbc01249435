"""Watch a posterior concentrate as the series grows."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from dynzoo.arguments import Seed, check_count
from dynzoo.fitting import FORMAT_VERSION, MIN_DRAWS
from dynzoo.series import SCALE_ATTRIBUTE, data_scale
from dynzoo.simulation import EscapeError, simulate
from dynzoo.studies.measures import DIAGNOSTICS, MEASURES, PROBABILITY
from dynzoo.studies.rates import estimate_rate
from dynzoo.studies.running import run_jobs
from dynzoo.studies.trial import Result, Trial
from dynzoo.systems import Flow, Linear, Map
from dynzoo.systems.nonlinear import NOISES

MAX_ESCAPES = 200


def concentration(
    factory: Callable[..., pm.Model],
    system: Map | Flow | Linear,
    truth: Mapping[str, Any],
    *,
    sizes: Sequence[int],
    replicates: int = 8,
    priors: Mapping[str, Any] | None = None,
    family: str = "normal",
    covariates: Any = None,
    draws: int = 1000,
    chains: int = 2,
    executor: Executor | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> xr.Dataset:
    """Fit growing prefixes of simulated series, and measure how the posterior concentrates.

    Parameters
    ----------
    factory
        Called as ``factory(system, y, priors=priors)``, such as `dynzoo.models.berliner`.
    system, truth
        What to simulate, as for `simulate`. A series that escapes is drawn again.
    sizes
        The numbers of rows to fit.
    replicates
        The number of series.
    priors
        Passed to the factory. Defaults take their scale from the longest prefix, at every size.
    family
        The law of the observations, for simulating and, unless it is normal, for the factory.
    covariates
        A table with a row for each row of the longest series, if the system takes any.
    draws, chains
        Of each fit.
    executor
        Where the fits run. By default, in a process for each core.
    random_seed
        An integer or a NumPy Generator. The result does not depend on the executor.
    progressbar
        Whether to show one.

    Returns
    -------
    xarray.Dataset
        Over ``(n, replicate, param)``: the posterior's ``mean`` and ``sd``, the ``width`` of its
        central 90% interval, the mean's ``error``, ``coverage`` (1 if the interval holds the
        truth), ``r_hat`` and ``ess``. Over ``param``: the ``rate`` at which sd falls, as
        ``n**-rate``, with its 90% interval from ``rate_low`` to ``rate_high``. Where a fit has not
        ``converged``, ``problems`` says why and all but its diagnostics are NaN. ``escapes``
        counts the series that were drawn again.

    Examples
    --------
    >>> import dynzoo as dz
    >>> study = dz.concentration(
    ...     dz.models.linear_gaussian, dz.systems.local_level, {"tau": 1, "sigma": 1},
    ...     sizes=[300, 3000], replicates=4, random_seed=1, progressbar=False,
    ... )
    >>> study["rate"].round(1).values
    array([0.5, 0.5])
    """
    if np.ndim(sizes) != 1 or not len(sizes):
        raise ValueError(f"sizes must list numbers of rows, such as [30, 100, 300], not {sizes!r}.")
    sizes = sorted({check_count(size, "Each size") for size in sizes})
    shape = check_count(chains, "chains"), check_count(draws, "draws", MIN_DRAWS)
    trials, escapes = {}, []
    for replicate, rng in enumerate(
        np.random.default_rng(random_seed).spawn(check_count(replicates, "replicates"))
    ):
        data, escaped = _bounded_series(system, truth, sizes[-1], family, covariates, rng)
        escapes.append(escaped)
        y = data["y"].assign_attrs({SCALE_ATTRIBUTE: data_scale(data["y"].to_numpy())})
        known = (
            dict.fromkeys(NOISES, 0.0)
            | {k: data[k].values[0] for k in system.state_names}
            | dict(truth)
        )
        for n in sizes:
            seed = int(rng.integers(2**63))
            options: dict[str, Any] = {"priors": priors}
            if family != "normal":
                options["family"] = family
            if covariates is not None:
                options["covariates"] = pd.DataFrame(covariates).iloc[:n]
            trials[n, replicate] = Trial(factory, system, y[:n], options, known, shape, seed)
    description = (
        trials[sizes[0], 0].model().str_repr()
    )  # and bad input fails before any worker starts

    named = run_jobs({str(key): each for key, each in trials.items()}, executor, None, progressbar)
    results = {key: named[str(key)] for key in trials}
    study = _collect(results, sizes, replicates)
    study["escapes"] = "replicate", escapes
    return study.assign_attrs(
        format_version=FORMAT_VERSION,
        dynzoo_version=version("dynzoo"),
        model=description,
        probability=PROBABILITY,
    )


def _bounded_series(
    system: Map | Flow | Linear,
    truth: Mapping[str, Any],
    rows: int,
    family: str,
    covariates: Any,
    rng: np.random.Generator,
) -> tuple[xr.Dataset, int]:
    for escapes in range(MAX_ESCAPES):
        try:
            return simulate(
                system, truth, n=rows, family=family, covariates=covariates, random_seed=rng
            ), escapes
        except EscapeError:
            continue
    raise EscapeError(
        f"All of {MAX_ESCAPES} series of {rows} rows escaped, with {dict(truth)}. Choose "
        "parameters that keep the orbit bounded, less dynamical noise, or smaller sizes."
    )


def _collect(
    results: dict[tuple[int, int], Result], sizes: Sequence[int], replicates: int
) -> xr.Dataset:
    grid = [[results[n, replicate] for replicate in range(replicates)] for n in sizes]
    params = list(dict.fromkeys(name for row in grid for each in row for name in each.params))
    study = xr.Dataset(
        coords={"n": list(sizes), "replicate": np.arange(replicates), "param": params}
    )
    study["problems"] = ("n", "replicate"), [[each.problems for each in row] for row in grid]
    study["converged"] = study["problems"] == ""
    for measure in ("truth", *MEASURES, *DIAGNOSTICS):
        values = [
            [[each.params.get(p, {}).get(measure, np.nan) for p in params] for each in row]
            for row in grid
        ]
        study[measure] = ("n", "replicate", "param"), np.array(values, dtype=float)
    study.update(study[list(MEASURES)].where(study["converged"]))
    study["truth"] = study["truth"].max("n")
    rates = [
        estimate_rate(study["n"].values, study["sd"].sel(param=p).values, PROBABILITY)
        for p in params
    ]
    for name, column in zip(
        ("rate", "rate_low", "rate_high"), np.reshape(rates, (-1, 3)).T, strict=True
    ):
        study[name] = "param", column
    return study
