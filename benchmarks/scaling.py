"""CPU time of each estimator and feature at 1,000 and 100,000 rows, as a Markdown table.

Name some rows to run only those.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np

import dynzoo as dz
from dynzoo import estimators, features

SIZES = 1_000, 100_000
WARM_UP = 600  # rows, to compile on
ENOUGH, MOST_REPEATS = 1.0, 5  # seconds; the fastest repeat counts
QUADRATIC = dz.systems.quadratic


def simulated(system, params, n):
    return dz.simulate(system, params, n=n, random_seed=1)


def chaotic(n):
    return simulated(QUADRATIC, {"a": 1.85, "sigma": 0.1}, n)


def on_chaos(estimator):
    return lambda n: partial(estimator, QUADRATIC, chaotic(n)["y"])


def on_cycle(estimator):
    data = partial(simulated, QUADRATIC, {"a": 1.1, "sigma": 0.1})
    return lambda n: partial(estimator, QUADRATIC, data(n)["y"])


def on_orbit(function):
    return lambda n: partial(function, chaotic(n)["x"])


def over_steps(feature):
    return lambda n: partial(feature, QUADRATIC, {"a": 1.85}, steps=n)


def given_branches(n):
    data = chaotic(n)
    return partial(estimators.backward_iteration, QUADRATIC, data["y"], branches=data["x"] > 0)


def linear(n):
    y = simulated(dz.systems.ar1, {"phi": 0.8, "tau": 1, "sigma": 0.5}, n)["y"]
    return partial(estimators.marginal_likelihood, dz.systems.ar1, y)


def bounded_noise(n):
    y = chaotic(n)["x"] + np.random.default_rng(1).uniform(-0.05, 0.05, n)
    return partial(estimators.denoise, y, bound=0.05)


WORK = {
    "least_squares, 2-cycle": on_cycle(estimators.least_squares),
    "maximum_likelihood, 2-cycle": on_cycle(estimators.maximum_likelihood),
    "one_step": on_chaos(estimators.one_step),
    "total_least_squares": on_chaos(estimators.total_least_squares),
    "total_least_squares, 3 steps": on_chaos(partial(estimators.total_least_squares, steps=3)),
    "mcsharry_smith": on_chaos(estimators.mcsharry_smith),
    "pisarenko_sornette": on_chaos(estimators.pisarenko_sornette),
    "backward_iteration": on_chaos(estimators.backward_iteration),
    "backward_iteration, given branches": given_branches,
    "nakamura": on_chaos(estimators.nakamura),
    "shadowing_time": on_chaos(estimators.shadowing_time),
    "synchronisation": on_chaos(estimators.synchronisation),
    "moments": on_chaos(estimators.moments),
    "lalley_nobel": on_chaos(estimators.lalley_nobel),
    "marginal_likelihood, ar1": linear,
    "denoise": bounded_noise,
    "reconstruct, then call on every row": on_orbit(lambda x: estimators.reconstruct(x)(x)),
    "embed, choosing lag and dimension": on_orbit(estimators.embed),
    "lyapunov": over_steps(features.lyapunov),
    "entropy": over_steps(features.entropy),
    "kaplan_yorke": over_steps(features.kaplan_yorke),
    "chaos_probability": over_steps(features.chaos_probability),
    "correlation_dimension": over_steps(features.correlation_dimension),
    "invariant_density": over_steps(features.invariant_density),
    "bifurcation": lambda n: partial(features.bifurcation, QUADRATIC, values=[1.85], points=n),
    "marginal_likelihood, sigma fixed": on_chaos(
        partial(estimators.marginal_likelihood, priors={"sigma": 0.1})
    ),
}


def timed(call):
    times = []
    while sum(times) < ENOUGH and len(times) < MOST_REPEATS:
        start = time.process_time()
        result = call()
        times.append(time.process_time() - start)
    return min(times), result


def main(names):
    warnings.simplefilter("ignore", dz.ConvergenceWarning)
    print("| Work | 1,000 rows | 100,000 rows | Ratio | Estimate of `a` at 100,000 |")
    print("|---|---|---|---|---|")
    for name in names or WORK:
        WORK[name](WARM_UP)()
        (small, _), (large, result) = (timed(WORK[name](n)) for n in SIZES)
        value = getattr(result, "params", {}).get("a")
        shown = "" if value is None else f"{value:.5f}" + " (flagged)" * (not result.converged)
        print(
            f"| {name} | {small:.3f} s | {large:.3f} s | {large / small:.0f} | {shown} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
