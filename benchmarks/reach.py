"""Fit long series of chaos with several states, and say how each fit ended.

uv run python benchmarks/reach.py henon:300 henon:1000 lorenz63:2000
"""

import sys
import time

import numpy as np

import dynzoo as dz

# The parameters, then what else is needed to simulate. The noise is known to the fit.
TRUTHS = {
    "henon": ({"a": 1.4, "b": 0.3}, {"sigma": 0.05, "u": 0.3, "v": 0.1}),
    "lorenz63": (
        {"prandtl": 10, "rho": 28, "beta": 8 / 3},
        {"sigma": 1, "x": -8, "v": -3, "z": 32},
    ),
}


def run(name, rows):
    system, (truth, rest) = getattr(dz.systems, name), TRUTHS[name]
    length = {"times": 0.05 * np.arange(rows)} if isinstance(system, dz.Flow) else {"n": rows}
    y = dz.simulate(system, truth | rest, random_seed=1, **length)["y"]
    model, start = (
        dz.models.berliner(system, y, priors={"sigma": rest["sigma"]}),
        time.process_time(),
    )
    idata = dz.fit(model, chains=2, draws=200, random_seed=1, progressbar=False)
    draws = idata.posterior
    errors = [f"{k} {draws[k].mean() - v:+.1e} ± {draws[k].std():.1e}" for k, v in truth.items()]
    ending = idata.attrs["problems"] or "passed"
    print(
        f"| {name} | {rows} | {time.process_time() - start:.0f} | {', '.join(errors)} | {ending} |",
        flush=True,
    )


if __name__ == "__main__":
    print("| System | Rows | CPU seconds | Error and sd | Checks |\n" + "|---" * 5 + "|")
    for case in sys.argv[1:]:
        name, rows = case.split(":")
        run(name, int(rows))
