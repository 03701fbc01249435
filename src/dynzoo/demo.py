"""The demonstration: how fast three noise settings learn their parameters."""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import xarray as xr
from rich.console import Console

from dynzoo import models, systems
from dynzoo.reports.studies import print_summary, write_report
from dynzoo.storage import save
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


def run_demo(
    folder: Path,
    sizes: Sequence[int] = SIZES,
    replicates: int = REPLICATES,
    executor: Executor | None = None,
) -> None:
    """Run the studies, print their tables, and write a netCDF file for each and `report.html`."""
    console = Console(markup=False, highlight=False)
    console.print("Three studies. The first run compiles the filters, and takes a few minutes.")
    studies: dict[str, xr.Dataset] = {}
    for name, title, factory, system, truth in SETTINGS:
        console.print(title)
        studies[title] = concentration(
            factory,
            system,
            truth,
            sizes=sizes,
            replicates=replicates,
            executor=executor,
            random_seed=SEED,
        )
        save(studies[title], folder / f"{name}.nc")
    write_report(studies, folder / "report.html")

    console.print(
        f"From {min(sizes):,} to {max(sizes):,} rows, the posterior sd falls like n^-rate."
    )
    print_summary(studies, console)
    console.print(f"Report: {folder / 'report.html'}", soft_wrap=True)
