"""See whether `compare` tells a deterministic chaotic map from a noisy one, at 1,000 rows.

uv run python benchmarks/selection.py [RUNS]
"""

import sys
import warnings

import pymc as pm

import dynzoo as dz

PRIORS = {"a": pm.Uniform.dist(1.4, 2), "sigma": 0.1}
SETTINGS = {
    "berliner": PRIORS,
    "meyer_christensen": PRIORS | {"tau": pm.HalfNormal.dist(0.1)},
}


def run(tau, seed):
    truth, quiet = {"a": 1.7, "tau": tau, "sigma": 0.1}, {"random_seed": seed, "progressbar": False}
    y, fits = dz.simulate(dz.systems.quadratic, truth, n=1000, random_seed=seed)["y"], {}
    for name, priors in SETTINGS.items():
        model = getattr(dz.models, name)(dz.systems.quadratic, y, priors=priors)
        fits[name] = model, dz.fit(model, chains=2, draws=300, **quiet)
    result = dz.compare(fits, **quiet)
    gaps = result.table.loc["berliner"] - result.table.loc["meyer_christensen"]
    cells = tau, seed, f"{gaps['log_evidence']:.1f}", f"{gaps['lfo']:.1f}", result.table.index[0]
    print("| " + " | ".join(map(str, cells)) + " |", *result.notes[1:], flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", dz.MisfitWarning)
    print("| `tau` | Seed | Evidence for `berliner` | `lfo` for it | First |\n" + "|---" * 5 + "|")
    for seed in range(1, 1 + int(sys.argv[1] if sys.argv[1:] else 5)):
        for tau in (0, 0.01):
            run(tau, seed)
