"""Berliner's posterior for users' maps, chaos in several states, rounded data, and misfits."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.integrate import solve_ivp
from scipy.special import logsumexp

import dynzoo as dz
from dynzoo import systems
from dynzoo.distribution import find_terms
from dynzoo.filters.mixture import MIXTURE
from dynzoo.likelihood import thetas_at
from dynzoo.models import berliner, noise_free
from dynzoo.rounding import find_rounding
from dynzoo.sampling import strategy
from dynzoo.sampling.misfit import NO_PATH
from dynzoo.systems import henon, lorenz63, quadratic
from zoo import fit, log_likelihoods, state_draws

HENON = {"a": 1.4, "b": 0.3, "sigma": 0.05}
LORENZ = {"prandtl": 10, "rho": 28, "beta": 8 / 3, "sigma": 1}


def henon_series(n, seed=1):
    return dz.simulate(henon, HENON | {"u": 0.3, "v": 0.1}, n=n, random_seed=seed)["y"].values


@pytest.mark.parametrize("a", [1.35, 1.4, 1.45])
def test_shadowing_equals_brute_force_over_both_first_states(a):
    y, total = henon_series(12), 0.0
    y[4] = np.nan
    u, v = np.meshgrid(np.linspace(0, 0.6, 2001), (np.arange(600) + 0.5) * 0.001 - 0.3)
    for value in y:
        total = total + (0 if np.isnan(value) else stats.norm.logpdf(value, u, 0.05))
        u, v = np.clip(1 - a * u**2 + v, -9, 9), 0.3 * u
    expected = logsumexp(total) + np.log(0.0003 * 0.001 / 1.2)
    assert dz.log_likelihood(berliner(henon, y), HENON | {"a": a}) == pytest.approx(
        expected, abs=0.05
    )


@pytest.mark.slow
@pytest.mark.parametrize("gap", [slice(60, 74), slice(60, 80), slice(0, 10)])
def test_components_that_escape_in_a_gap_do_not_spoil_the_rest(gap):
    """Kept, they cost hundreds of nats or all. The filter's own blur is worth about one."""
    y, values = henon_series(150).copy(), HENON | {"tau": 0.002}
    y[gap] = np.nan
    particles = dz.models.meyer_christensen(henon, y, method="particle")
    expected = dz.log_likelihood(particles, values, particles=200_000, random_seed=1)
    mixture, point = dz.models.meyer_christensen(henon, y, method="mixture"), [*values.values()]
    for accuracy in (1, 2, 3):
        (found,) = log_likelihoods(mixture, list(values), np.array([point]), accuracy)
        assert found == pytest.approx(expected, abs=2)


@pytest.mark.slow
def test_a_state_that_goes_far_away_in_a_gap_and_returns_is_kept():
    """A slow turn, seen only as it passes 0. It is linear, so the law of the data is Gaussian."""
    cos, sin, normal = np.cos(np.pi / 100), np.sin(np.pi / 100), pm.Normal.dist
    turn = dz.Map(
        lambda u, v: (cos * u + sin * v, cos * v - sin * u),
        states={"u": normal(0, 0.01), "v": normal(500, 1)},
        params={},
        observe=lambda u: u,
    )
    y = np.full(201, np.nan)
    y[::100] = 0.02, -0.01, 0.03
    signs = np.array([1, -1, 1])
    law = stats.multivariate_normal(cov=1e-4 * np.outer(signs, signs) + 0.02**2 * np.eye(3))
    found = dz.log_likelihood(berliner(turn, y, method="shadowing"), {"sigma": 0.02})
    assert found == pytest.approx(law.logpdf(y[::100]), abs=0.01)


def test_shadowing_equals_the_backward_filter_on_a_long_series():
    y = dz.simulate(quadratic, {"a": 1.85, "sigma": 0.1}, n=150, random_seed=1)["y"]
    backward, shadowing = (
        dz.log_likelihood(berliner(quadratic, y, method=m), {"a": 1.851, "sigma": 0.1})
        for m in ("backward", "shadowing")
    )
    assert shadowing == pytest.approx(backward, abs=0.05)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_looking_ahead_equals_a_mixture_that_is_fine_at_every_row(seed):
    """That mixture costs fifty times as much. At the default accuracy, it loses 1 to 4 nats."""
    y = henon_series(1000, seed)
    (term,) = find_terms(model := berliner(henon, y))
    theta = thetas_at(model, term, {k: np.array([v]) for k, v in HENON.items()}, 1)
    found = term.filter.run("likelihood", theta, term.data)[0][0]
    plain, fine = (
        term.filter.using(MIXTURE).run("likelihood", theta, term.data, accuracy=a)[0][0]
        for a in (1, 3)
    )
    assert found == pytest.approx(fine, abs=2)
    assert found > plain + 1


def test_looking_ahead_never_loses_the_data_near_the_truth(rng):
    (term,) = find_terms(model := berliner(henon, henon_series(1000)))
    near = {k: v + 3e-4 * rng.normal(size=40) for k, v in HENON.items()}
    thetas = thetas_at(model, term, near, 40)
    totals, terms = term.filter.run("terms", thetas, term.data, room=1000)
    plain = term.filter.using(MIXTURE).run("likelihood", thetas, term.data)[0]
    assert (totals > plain - 100).all()
    np.testing.assert_allclose(terms.sum(axis=1), totals)


def test_each_draw_of_a_chaotic_map_is_an_orbit():
    y = henon_series(100)
    draws = state_draws(berliner(henon, y), HENON, 30)
    u, v = draws["u"].values, draws["v"].values
    np.testing.assert_allclose(u[:, 1:], (1 - 1.4 * u**2 + v)[:, :-1], atol=1e-11)
    np.testing.assert_allclose(v[:, 1:], 0.3 * u[:, :-1], atol=1e-11)
    assert np.std(u - y) == pytest.approx(0.05, rel=0.2)


@pytest.mark.parametrize(
    ("system", "priors", "rows", "method"),
    [
        (henon, None, 100, "shadowing"),
        (henon, {"a": pm.Uniform.dist(0.1, 0.8)}, 100, "direct"),
        (henon, {"u": 0.3, "v": 0.1}, 20, "direct"),
        (henon, {"u": pm.Normal.dist(0, 10), "v": pm.Normal.dist(0, 10)}, 100, "shadowing"),
        (quadratic, None, 100, "backward"),
        (lorenz63, None, 10, "shadowing"),
        (lorenz63, {"rho": pm.Uniform.dist(2, 10)}, 10, "ode"),
    ],
)
def test_the_route_follows_the_system_and_the_priors(system, priors, rows, method):
    (term,) = find_terms(berliner(system, np.zeros(rows), priors=priors))
    assert term.filter.method.name == method


@pytest.mark.slow
def test_the_outside_lorenz_series(outside):
    y = outside.series("lorenz63.csv").iloc[:161]
    model = berliner(lorenz63, y)
    idata = fit(model, chains=2, draws=1500)
    assert idata.attrs["method"] == "shadowing"
    assert idata.attrs["r_hat"] < 1.01
    assert idata.attrs["ess"] > 400
    assert not idata.attrs["misfit"]
    for name, value in LORENZ.items():
        assert abs(idata.posterior[name].mean() - value) < 3 * idata.posterior[name].std()

    one = idata.isel(chain=[0], draw=[0])
    orbit = dz.smooth(model, one, random_seed=1).to_dataarray().values[:, 0, 0]
    prandtl, rho, beta = (one.posterior[name].item() for name in ("prandtl", "rho", "beta"))

    def rhs(_, s):
        return prandtl * (s[1] - s[0]), s[0] * (rho - s[2]) - s[1], s[0] * s[1] - beta * s[2]

    again = solve_ivp(rhs, (0, 8), orbit[:, 0], "DOP853", y.index, rtol=1e-12, atol=1e-12).y
    np.testing.assert_allclose(orbit, again, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "truth", "times"),
    [
        (
            "hes1",
            {
                "threshold": 2.4,
                "translation": 0.025,
                "transport": 0.11,
                "hill": 6.9,
                "mrna": 2,
                "cytoplasm": 5,
                "nucleus": 3,
                "sigma": 0.1,
            },
            np.arange(0, 400, 10),
        ),
        (
            "repressilator",
            {
                "alpha": 220,
                "leak": 0.5,
                "beta": 3,
                "hill": 2,
                "m1": 1,
                "m2": 3,
                "m3": 9,
                "p1": 2,
                "p2": 5,
                "p3": 8,
                "sigma": 0.1,
            },
            np.arange(0, 30, 1.0),
        ),
    ],
)
def test_the_gene_networks_are_recovered(name, truth, times):
    system = getattr(systems, name)
    y = dz.simulate(system, truth, times=times, family="lognormal", random_seed=1)["y"]
    idata = fit(berliner(system, y, family="lognormal"), chains=2, draws=500)
    assert idata.attrs["method"] == "ode"
    for param in system.params:
        assert (
            abs(idata.posterior[param].mean() - truth[param]) < 3.5 * idata.posterior[param].std()
        )


def test_uniform_noise_equals_brute_force():
    y = dz.simulate(quadratic, {"a": 1.8, "sigma": 0.1}, n=10, family="uniform", random_seed=1)["y"]
    for sigma in (0.1, 0.13, 0.02):
        x, inside, half = np.linspace(-1, 1, 4_000_001), True, sigma * np.sqrt(3)
        for value in y.values:
            inside, x = inside & (np.abs(x - value) <= half), 1 - 1.8 * x**2
        with np.errstate(divide="ignore"):
            expected = np.log(inside.mean()) - 10 * np.log(2 * half)
        found = dz.log_likelihood(
            berliner(quadratic, y, family="uniform"), {"a": 1.8, "sigma": sigma}
        )
        assert found == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("decimals", [6, None])
def test_noise_free_data_give_the_parameter_beyond_their_last_digit(decimals):
    a = 1.8512345678
    y = dz.simulate(quadratic, {"a": a}, n=200, random_seed=1)["y"]
    draws = fit(noise_free(quadratic, y.round(decimals) if decimals else y), chains=2).posterior[
        "a"
    ]
    assert draws.min() - 1e-13 < a < draws.max() + 1e-13
    assert draws.std() < 1e-7


@pytest.mark.slow
def test_noise_free_data_of_two_states():
    y = dz.simulate(henon, {"a": 1.4, "b": 0.3, "u": 0.3, "v": 0.1}, n=40, random_seed=1)["y"]
    posterior = fit(noise_free(henon, y.round(4)), chains=2, draws=500).posterior
    for name in "ab":
        assert abs(posterior[name].mean() - HENON[name]) < 4 * posterior[name].std() < 1e-4


def test_the_rounding_is_found_however_the_numbers_were_written(rng):
    values = rng.uniform(-30, 30, 200)
    assert find_rounding(values.round(3)) == pytest.approx(1e-3)
    assert find_rounding(values.round(3) * 0.1 * 10 + 0.1 - 0.1) == pytest.approx(1e-3)
    assert find_rounding(np.append(values.round(), [0, np.nan])) == pytest.approx(1, rel=1e-4)
    assert find_rounding(np.array([float(f"{x:.4g}") for x in values])) == pytest.approx(1e-2)
    assert 1e-3 < find_rounding(values.round(3).astype("float32").astype(float)) < 1.01e-3
    assert find_rounding(values) < 1e-8
    assert find_rounding((values + 273.15).round(2) - 273.15) == pytest.approx(0.01)
    assert find_rounding(np.round(values * 256) / 256) == pytest.approx(1 / 256)
    assert find_rounding(values.round(3) / 2.54) == pytest.approx(1e-3 / 2.54)
    assert find_rounding(np.round(values * 5e5)) == 1
    assert 1e-6 < find_rounding(values.astype("float32").astype(str).astype(float)) < 1e-5


@pytest.mark.parametrize("case", ["early gap", "settled"])
def test_exact_data_with_little_to_go_by_are_no_misfit(case):
    a = 1.85 if case == "early gap" else 0.5
    y = dz.simulate(quadratic, {"a": a}, n=200, random_seed=1)["y"].values[-40:].round(6)
    y[: 6 * (case == "early gap")] = np.nan
    idata = fit(noise_free(quadratic, y), chains=2, draws=300)
    assert not idata.attrs["misfit"]
    assert abs(idata.posterior["a"] - a).max() < 1e-5


@pytest.mark.filterwarnings("ignore::dynzoo.MisfitWarning")
@pytest.mark.slow
def test_a_fixed_first_state_under_chaos_is_not_trusted():
    y = dz.simulate(quadratic, {"a": 1.85, "sigma": 0.1, "x": 0.3}, n=100, random_seed=1)["y"]
    model = berliner(quadratic, y, priors={"x": 0.3})
    with pytest.warns(RuntimeWarning, match="float64 cannot follow"):
        dz.log_likelihood(model, {"a": 1.85, "sigma": 0.1})
    with pytest.warns(dz.ConvergenceWarning, match="float64 cannot follow"):
        dz.fit(model, chains=2, draws=300, random_seed=1, progressbar=False)


@pytest.mark.slow
def test_the_sampler_sees_a_flows_orbit_across_gaps():
    start, times = {"x": 1.5, "v": 2, "z": 22}, 0.05 * np.arange(161)
    y = dz.simulate(lorenz63, LORENZ | start, times=times, random_seed=1)["y"]
    for part in (y.where(y["time"] >= 0.5), y[::5]):
        model, point = berliner(lorenz63, part), np.array([list(LORENZ.values())])
        steering, tight = (log_likelihoods(model, list(LORENZ), point, a)[0] for a in (0, 2))
        assert steering == pytest.approx(tight, abs=0.3)


@pytest.mark.slow
def test_a_very_long_series_of_a_flow_counts_its_orbit_once():
    """Each drawn path that is mistaken for another orbit would add log 2, or log 3/2."""
    start, times = {"x": -8, "v": -3, "z": 32}, 0.05 * np.arange(3500)
    y = dz.simulate(lorenz63, LORENZ | start, times=times, random_seed=1)["y"]
    model, point = berliner(lorenz63, y), np.array([list(LORENZ.values())])
    default, tight = (log_likelihoods(model, list(LORENZ), point, a)[0] for a in (1, 2))
    assert default == pytest.approx(tight, abs=0.2)


def test_noisy_data_taken_as_exact_are_a_misfit():
    y = dz.simulate(quadratic, {"a": 1.7, "tau": 0.003}, n=60, random_seed=1)["y"].round(6)
    with pytest.warns(dz.MisfitWarning, match="times as wide.*meyer_christensen"):
        idata = dz.fit(noise_free(quadratic, y), chains=2, random_seed=1, progressbar=False)
    assert idata.attrs["misfit"]
    assert idata.attrs["log_evidence"] == -np.inf


@pytest.mark.filterwarnings("ignore::dynzoo.ConvergenceWarning")
@pytest.mark.parametrize("case", ["memory", "narrow noise"])
@pytest.mark.slow
def test_data_that_no_orbit_explains_are_marked(case):
    if case == "memory":
        y = dz.simulate(systems.ar1, {"phi": 0.9, "tau": 0.1}, n=100, random_seed=1)["y"] + 0.6
        priors = {"a": pm.Uniform.dist(0, 1.2)}
    else:
        y = dz.simulate(quadratic, {"a": 1.7, "tau": 0.03, "sigma": 0.05}, n=100, random_seed=3)[
            "y"
        ]
        priors = {"sigma": 0.03}
    with pytest.warns(dz.MisfitWarning, match="log evidence is .*meyer_christensen"):
        idata = dz.fit(
            berliner(quadratic, y, priors=priors),
            chains=2,
            draws=300,
            random_seed=1,
            progressbar=False,
        )
    assert idata.attrs["misfit"]
    assert np.isfinite(idata.attrs["log_evidence"])


def test_paths_that_a_failed_filter_drew_do_not_accuse_the_data(monkeypatch):
    real = strategy.correct
    monkeypatch.setattr(strategy, "correct", lambda *a: replace(real(*a), succeeded=False))
    monkeypatch.setattr(strategy, "MAX_STEERING_ACCURACY", 0)
    monkeypatch.setattr("dynzoo.fitting.find_misfit", lambda *_: NO_PATH)
    y = dz.simulate(quadratic, {"a": 1.8, "sigma": 0.1}, n=15, random_seed=1)["y"]
    with pytest.warns(dz.ConvergenceWarning, match="a tighter filter"):
        idata = dz.fit(berliner(quadratic, y), chains=2, draws=200, random_seed=1)
    assert not idata.attrs["misfit"]
