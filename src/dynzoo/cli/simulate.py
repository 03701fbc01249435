"""`dynzoo simulate`: a series that `dynzoo fit` can read."""

import sys
from argparse import Namespace

import numpy as np
import pandas as pd
import xarray as xr

from dynzoo.cli.answers import Answer
from dynzoo.cli.catalogue import find_system
from dynzoo.cli.data import covariate_columns, read_covariates
from dynzoo.cli.expressions import parse_value
from dynzoo.series import check_rows
from dynzoo.simulation import simulate
from dynzoo.storage import replacing, save
from dynzoo.systems import Flow


def run(options: Namespace) -> Answer:
    system, rows, spacing = find_system(options.system), options.rows, options.spacing
    check_rows(rows * (options.series or 1))
    if spacing is not None and not (isinstance(system, Flow) and 0 < spacing < np.inf):
        raise ValueError("--spacing is for a flow, and must be above 0.")
    inputs = covariate_columns(system, {})
    covariates = read_covariates(options.covariates, "--covariates", inputs, {})
    if covariates is not None:
        covariates = covariates.head(rows).reset_index(drop=True)
    drawn = simulate(
        system,
        {name: parse_value(text) for name, text in options.param.items()},
        n=None if spacing else rows,
        times=spacing * np.arange(rows) if spacing else None,
        family=options.family or "normal",
        noise=options.noise or "normal",
        covariates=covariates,
        series=options.series,
        random_seed=options.seed,
    )
    drawn = drawn if options.states else drawn[["y"]]
    if covariates is not None:
        drawn = drawn.assign({name: ("time", covariates[name].to_numpy()) for name in inputs})
    table, out = _as_table(drawn), options.out
    if out is None:
        print(f"Seed {options.seed}.", file=sys.stderr)
        if options.json:
            return Answer({"seed": options.seed, "data": table.reset_index().to_dict("list")}, "")
        return Answer({}, table.to_csv(lineterminator="\n").rstrip())
    out.parent.mkdir(parents=True, exist_ok=True)
    if out.suffix == ".nc":
        save(drawn.assign_attrs(seed=options.seed), out)
    else:
        with replacing(out) as draft:
            table.to_csv(draft)
    text = f"Seed {options.seed}. {rows:,} rows are in {out}"
    return Answer({"seed": options.seed, "rows": rows, "files": [out]}, text)


def _as_table(drawn: xr.Dataset) -> pd.DataFrame:
    """A column for each variable, and for each of its columns and series."""
    columns = {}
    for name, variable in drawn.items():
        if "time" not in variable.dims:
            continue
        variable = variable.transpose("time", ...)
        for index in np.ndindex(variable.shape[1:]):
            labels = [variable[d].values[i] for d, i in zip(variable.dims[1:], index, strict=True)]
            columns["_".join(map(str, [name, *labels]))] = variable.values[:, *index]
    return pd.DataFrame(columns, drawn.get_index("time"))
