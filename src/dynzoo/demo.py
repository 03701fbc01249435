"""The demonstration: how fast three noise settings learn their parameters."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Table

from dynzoo import models, systems
from dynzoo.reports import studies as report
from dynzoo.studies.concentration import concentration

SIZES = (30, 100, 300, 1000)
REPLICATES = 4
SEED = 1

# A file's name, a title, the factory, the system and the truth.
SETTINGS: list[tuple[str, str, Any, Any, dict[str, float]]] = [
    (
        "berliner",
        "Chaos, observation noise",
        models.berliner,
        systems.quadratic,
        {"a": 1.7, "sigma": 0.1},
    ),
    (
        "meyer_christensen",
        "Chaos, both noises",
        models.meyer_christensen,
        systems.quadratic,
        {"a": 1.7, "tau": 0.01, "sigma": 0.1},
    ),
    (
        "linear_gaussian",
        "AR(1), both noises",
        models.linear_gaussian,
        systems.ar1,
        {"phi": 0.9, "tau": 0.1, "sigma": 0.1},
    ),
]


def run_demo(folder: Path, sizes: Sequence[int] = SIZES, replicates: int = REPLICATES) -> None:
    """Run the studies, print their table, and write a netCDF file for each and `report.html`."""
    console = Console(markup=False, highlight=False)
    console.print("Three studies. The first run compiles the filters, and takes a few minutes.")
    studies: dict[str, xr.Dataset] = {}
    for name, title, factory, system, truth in SETTINGS:
        console.print(title)
        studies[title] = concentration(
            factory, system, truth, sizes=sizes, replicates=replicates, random_seed=SEED
        )
        studies[title].to_netcdf(folder / f"{name}.nc", engine="h5netcdf")
    (folder / "report.html").write_text(report.render(studies), encoding="utf-8")

    table = Table(*report.HEADINGS, box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for column in table.columns[1:]:
        column.no_wrap = True
    for row in report.summary_rows(studies):
        table.add_row(*row)
    console.print(table)
    console.print(
        f"From {min(sizes):,} to {max(sizes):,} rows, the posterior sd falls like n^-rate."
    )
    console.print(report.convergence_note(studies))
    console.print(f"Report: {folder / 'report.html'}", soft_wrap=True)
