"""`dynzoo concentration`: how fast a posterior narrows as the series grows."""

import io
import sys
from argparse import Namespace
from contextlib import nullcontext

import matplotlib
from rich.console import Console

from dynzoo.cli import folders
from dynzoo.cli.answers import DONE, UNTRUSTED, Answer
from dynzoo.cli.catalogue import find_system, make_prior, settings_for
from dynzoo.cli.data import covariate_columns, covariates_of, read_data, series_of
from dynzoo.cli.expressions import parse_value
from dynzoo.cli.recipes import factory_options, make_factory
from dynzoo.reports.studies import print_summary, write_report
from dynzoo.storage import save
from dynzoo.studies.cluster import connect
from dynzoo.studies.collection import by_title
from dynzoo.studies.concentration import concentration

MEASURES = ("rate", "rate_low", "rate_high", "verdict", "evidence")


def run(options: Namespace) -> Answer:
    system, given = find_system(options.system), factory_options(options)
    settings = options.setting or settings_for(system)[:1]
    factories = {each: make_factory(system, each, given) for each in settings}
    data = read_data(options, system) if options.file else None
    if data is None and covariate_columns(system, {}):
        raise ValueError("A system with covariates needs them from a file. Give --data FILE.")
    priors = {name: make_prior(name, text) for name, text in options.prior.items()}
    with nullcontext() if options.scheduler is None else connect(options.scheduler) as executor:
        study = concentration(
            factories if len(factories) > 1 else factories[settings[0]],
            system,
            {name: parse_value(text) for name, text in options.truth.items()} or None,
            sizes=options.sizes,
            replicates=options.replicates,
            priors=priors,
            y=None if data is None else series_of(data),
            covariates=None if data is None else covariates_of(data),
            family=options.family or "normal",
            noise=options.noise or "normal",
            rounding=options.rounding,
            draws=options.draws,
            chains=options.chains,
            executor=executor,
            store=options.store,
            random_seed=options.seed,
            progressbar=sys.stderr.isatty(),
        )
        folder = folders.store(options, folders.STUDY, lambda path: save(study, path))
    matplotlib.use("agg")
    write_report(study, folder / folders.REPORT)
    print_summary(study, Console(file=(text := io.StringIO()), markup=False, highlight=False))
    parts = dict(zip(factories, by_title(study).values(), strict=True))
    failed = int((study["converged"] == 0).sum())
    result = {
        "settings": {
            name: part[list(MEASURES)].reset_coords(drop=True).to_dataframe().to_dict("index")
            for name, part in parts.items()
        },
        "failed": failed,
        "seed": options.seed,
        "files": [folder / folders.STUDY, folder / folders.REPORT],
    }
    seed = "The seed is in the store" if options.seed is None else f"Seed {options.seed}"
    closing = f"{seed}. In {folder}: {folders.STUDY}, {folders.REPORT}"
    return Answer(result, text.getvalue() + closing, UNTRUSTED if failed else DONE)
