"""`dynzoo fit`: from a file to a stored fit and its report."""

import sys
import warnings
from argparse import Namespace

from dynzoo.cli import folders
from dynzoo.cli.answers import Answer
from dynzoo.cli.catalogue import find_system
from dynzoo.cli.data import read_data
from dynzoo.cli.forecast import plan_forecast
from dynzoo.cli.recipes import build, recipe_from, with_recipe
from dynzoo.cli.reporting import report
from dynzoo.fitting import ConvergenceWarning, MisfitWarning, fit
from dynzoo.storage import save


def run(options: Namespace) -> Answer:
    if options.future and not options.forecast:
        raise ValueError("--future gives the covariates of a forecast. Add --forecast N.")
    system = find_system(options.system)
    recipe = recipe_from(options, system)
    problem = build(recipe, system, read_data(options, system, bool(recipe.panel)))
    ahead = options.forecast and plan_forecast(
        problem, options.forecast, options.future, recipe.seed
    )
    print(f"Fitting {recipe.title}. A new system is compiled first.", file=sys.stderr, flush=True)
    # The verdict says the same, and more.
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.simplefilter("ignore", MisfitWarning)
    idata = fit(
        problem.model,
        draws=options.draws,
        chains=options.chains,
        cores=options.cores,
        random_seed=recipe.seed,
        progressbar=sys.stderr.isatty(),
    )
    folder = folders.store(
        options, folders.FIT, lambda path: save(with_recipe(idata, problem), path)
    )
    return report(problem, idata, folder, ahead, recipe.seed)
