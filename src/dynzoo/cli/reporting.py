"""What follows a saved fit: its forecast, its report, and the answer that sums them up."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
import xarray as xr

from dynzoo.cli.answers import DONE, UNTRUSTED, Answer, UnfinishedError, with_flags
from dynzoo.cli.folders import FIT, FORECAST, FORECAST_TABLE, REPORT
from dynzoo.cli.recipes import Problem
from dynzoo.reports.fits import write_report
from dynzoo.reports.tables import as_text, forecast_table, parameter_table
from dynzoo.storage import replacing, save

PRINTED_ROWS = 30

type Forecaster = Callable[[xr.DataTree], xr.Dataset]


def report(problem: Problem, idata: xr.DataTree, folder: Path, ahead: Forecaster | None) -> Answer:
    """Write the files that go with a fit. Whatever stops that, the user hears that it is safe."""
    safe = f"The fit is saved in {folder / FIT}, but has no new report."
    try:
        return _report(problem, idata, folder, ahead)
    except KeyboardInterrupt as error:
        error.add_note(safe)
        raise
    except Exception as error:
        raise UnfinishedError(f"{safe} {type(error).__name__}: {error}") from error


def _report(problem: Problem, idata: xr.DataTree, folder: Path, ahead: Forecaster | None) -> Answer:
    matplotlib.use("agg")  # ArviZ draws through pyplot, which would look for a screen
    recipe, columns = problem.recipe, problem.data["column"].values.tolist()
    parameters, files = parameter_table(idata), [FIT, REPORT]
    data: dict[str, Any] = {"parameters": parameters.set_index("parameter").to_dict("index")}
    parts, future = [_printed(parameters)], ahead(idata) if ahead else None
    if future is not None:
        table, escaped = forecast_table(future), future["escaped"].max().item()
        for stale in (REPORT, FORECAST_TABLE):
            (folder / stale).unlink(missing_ok=True)
        save(future, folder / FORECAST)
        with replacing(folder / FORECAST_TABLE) as draft:
            table.to_csv(draft, index=False)
        files += [FORECAST, FORECAST_TABLE]
        data |= {"forecast": table.to_dict("records"), "escaped": escaped}
        note = f"\n{escaped:.1%} of the forecasts escaped, and are left out." * bool(escaped)
        parts.append(_printed(table) + note)
    trust = write_report(
        problem.model,
        idata,
        folder / REPORT,
        future=future,
        title=f"{', '.join(columns)} in {recipe.title}" if len(columns) < 4 else recipe.title,
        name=columns[0],
        random_seed=recipe.seed,
    )
    data = {
        "verdict": trust.verdict,
        "checks": [asdict(each) for each in trust.checks],
        "system": recipe.system,
        "setting": recipe.setting,
        "columns": columns,
        "rows": problem.data.sizes["time"],
        "seed": recipe.seed,
        **data,
        "files": [folder / name for name in files],
    }
    closing = f"Seed {recipe.seed}. In {folder}: {', '.join(files)}"
    text = "\n\n".join([with_flags(repr(trust)), *parts, closing])
    return Answer(data, text, UNTRUSTED if trust.verdict == "untrusted" else DONE)


def _printed(table: pd.DataFrame) -> str:
    more = len(table) - PRINTED_ROWS
    text = as_text(table.head(PRINTED_ROWS)).to_string(index=False)
    return text + f"\n... and {more:,} more" * (more > 0)
