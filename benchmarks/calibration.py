"""Calibrate each factory's default route, and print a Markdown table.

    uv run python benchmarks/calibration.py [CASE ...] [--replicates 200] [--store DIR]

With no case named it runs them all. The exit status is 1 if any does not pass.
"""

import argparse
import sys
import time
from pathlib import Path

import pymc as pm

import dynzoo as dz
from dynzoo.studies.store import save_netcdf

SEED = 1
SIGMA = pm.LogNormal.dist(-2.5, 0.3)
TAU = pm.LogNormal.dist(-3.2, 0.3)
QUADRATIC = dz.systems.quadratic  # whose prior holds fixed points, cycles and chaos

# The factory, the system, and the options of `calibrate`.
CASES = {
    "linear_gaussian": (
        dz.models.linear_gaussian,
        dz.systems.ar1,
        {
            "n": 100,
            "priors": {"tau": pm.LogNormal.dist(0, 0.3), "sigma": pm.LogNormal.dist(-0.5, 0.3)},
        },
    ),
    "berliner": (dz.models.berliner, QUADRATIC, {"n": 30, "priors": {"sigma": SIGMA}}),
    "meyer_christensen": (
        dz.models.meyer_christensen,
        QUADRATIC,
        {"n": 30, "priors": {"tau": TAU, "sigma": SIGMA}},
    ),
    "dynamical_noise": (dz.models.dynamical_noise, QUADRATIC, {"n": 30, "priors": {"tau": TAU}}),
    "uniform_noise": (
        dz.models.dynamical_noise,
        QUADRATIC,
        {"n": 30, "priors": {"tau": TAU}, "noise": "uniform"},
    ),
    "noise_free": (dz.models.noise_free, QUADRATIC, {"n": 10, "rounding": 1e-3}),
}


def rows_of(name, result, seconds):
    """A row for each parameter. What holds for the whole case stands in the first."""
    whole = [
        f"{result.attrs['p_value']:.2g}",
        f"{result.attrs['failed']} of {result.sizes['replicate']}",
        "yes" if result.attrs["passed"] else "NO",
        f"{seconds:.0f}",
    ]
    table = result[["coverage_50", "coverage_90", "p_value"]].to_dataframe()
    if table.empty:
        yield [f"`{name}`", str(result.attrs["n"]), *[""] * 4, *whole]
    for i, (param, (half, most, p_value)) in enumerate(table.iterrows()):
        lead = ["", ""] if i else [f"`{name}`", str(result.attrs["n"])]
        own = [param, f"{half:.0%}", f"{most:.0%}", f"{p_value:.2g}"]
        yield [*lead, *own, *([""] * len(whole) if i else whole)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"among {', '.join(CASES)}")
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--store", type=Path, help="a folder to resume from and to save results in")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.cases if name not in CASES]:
        parser.error(f"no case is called {unknown[0]}; there are {', '.join(CASES)}")

    headings = ["Case", "Rows", "Parameter", "In 50%", "In 90%", "p", "Joint p", "Failed fits"]
    headings += ["Passed", "Seconds"]
    print("| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    passed = True
    for name in arguments.cases or CASES:
        factory, system, options = CASES[name]
        store, start = arguments.store and arguments.store / name, time.perf_counter()
        result = dz.calibrate(
            factory,
            system,
            replicates=arguments.replicates,
            store=store,
            random_seed=SEED,
            **options,
        )
        for row in rows_of(name, result, time.perf_counter() - start):
            print("| " + " | ".join(row) + " |", flush=True)
        if store:
            save_netcdf(result, arguments.store / f"{name}.nc")
        passed &= bool(result.attrs["passed"])
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
