"""The textbook models in plain PyMC."""

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt

import work


def chaos(rows, seed):
    with pm.Model() as model:
        a, first = pm.Uniform("a", 1.4, 2), pm.Uniform("first", -1, 1)
        later = pytensor.scan(
            lambda x, a: 1 - a * x**2,
            outputs_info=first,
            non_sequences=a,
            n_steps=rows - 1,
            return_updates=False,
        )
        pm.Normal(
            "y",
            pt.concatenate([first[None], later]),
            0.1,
            observed=work.quadratic(rows, 1.85, seed=seed),
        )

    def sample(draws):
        return pm.sample_smc(
            draws,
            chains=2,
            cores=1,
            model=model,
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,
        )

    # sample_smc builds its functions in every call. A run of 20 particles shows what that costs.
    sample(20)
    setup = work.time_fit(lambda: sample(20), ["a"])["seconds"]
    return work.time_fit(lambda: sample(2000), ["a"]) | {"setup": setup}


def both_noises(rows, seed, draws):
    y = work.quadratic(rows, 1.7, 0.01, seed)
    with pm.Model() as model:
        a = pm.Uniform("a", 1.4, 2)
        tau, sigma = pm.HalfNormal("tau", 0.1), pm.HalfNormal("sigma", 0.5)
        x = pt.concatenate([pm.Uniform("first", -1, 1)[None], pm.Flat("later", shape=rows - 1)])
        pm.Potential("dynamics", pm.logp(pm.Normal.dist(1 - a * x[:-1] ** 2, tau), x[1:]).sum())
        pm.Normal("y", x, sigma, observed=y)
    names = ["a", "tau", "sigma"]
    by_hand = {
        "a": 1.7,
        "tau": 0.05,
        "sigma": 0.1,
        "first": np.clip(y[0], -0.9, 0.9),
        "later": y[1:],
    }
    compiled = nutpie.compile_pymc_model(model, initial_points=by_hand, jitter_rvs=set())
    return work.time_fit(
        lambda: nutpie.sample(
            compiled,
            draws=draws,
            tune=1000,
            chains=2,
            cores=1,
            seed=seed,
            progress_bar=False,
            save_warmup=False,
        ),
        names,
    )


if __name__ == "__main__":
    work.serve(globals())
