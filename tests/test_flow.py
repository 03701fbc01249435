import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.integrate import solve_ivp

import dynzoo as dz
from dynzoo.distribution import find_terms
from dynzoo.models import berliner
from dynzoo.sampling.posterior import Posterior
from dynzoo.sampling.start import find_start
from dynzoo.systems import lotka_volterra
from oracles import finite_differences
from zoo import fit, state_draws

decay = dz.Flow(
    lambda x, rate: -rate * x,
    states={"x": pm.Normal.dist(0, 5)},
    params={"rate": pm.HalfNormal.dist(1)},
)
forced = dz.Flow(
    lambda x, rate, t, dose: -rate * (x - pt.cos(t)) + dose,
    states={"x": pm.Normal.dist(0, 1)},
    params={"rate": pm.LogNormal.dist(0, 1)},
)
ANIMALS = {"alpha": 0.55, "beta": 0.028, "gamma": 0.8, "delta": 0.024, "prey": 34, "predator": 6}


def kernel(model, theta):
    (term,) = find_terms(model)
    values, gradients = term.filter.run(
        "likelihood", np.array([theta], float), term.data, room=len(theta)
    )
    return values[0], gradients[0]


def test_the_solution_and_its_derivatives_in_closed_form():
    # With sigma 1 and a residual of 1, the likelihood's gradient is the solution's.
    model = berliner(decay, pd.Series([np.nan, 2 * np.exp(-1.5) + 1], index=[0, 3]))
    value, (by_rate, _, _, by_first) = kernel(model, [0.5, 1, 0, 2])
    assert value == pytest.approx(stats.norm.logpdf(1))
    assert (by_first, by_rate) == pytest.approx((0.223130, -1.338781), abs=1e-6)


def test_uneven_times_equal_scipy_and_the_gradient_finite_differences(rng):
    times = np.sort(rng.uniform(5, 30, 15))
    data = dz.simulate(
        lotka_volterra,
        ANIMALS | {"sigma": [0.2, 0.3]},
        times=times,
        family="lognormal",
        random_seed=1,
    )

    def rhs(_, x):
        return (0.55 - 0.028 * x[1]) * x[0], (0.024 * x[0] - 0.8) * x[1]

    states = solve_ivp(rhs, times[[0, -1]], [34, 6], "DOP853", times, rtol=1e-12, atol=1e-12).y
    np.testing.assert_allclose([data["prey"], data["predator"]], states, rtol=1e-8)
    data["y"][3, 0] = np.nan
    model = berliner(lotka_volterra, data["y"], family="lognormal")
    expected = np.nansum(stats.lognorm.logpdf(data["y"], [0.2, 0.3], scale=states.T), axis=1)
    terms = dz.log_likelihood(model, ANIMALS | {"sigma": [0.2, 0.3]}, pointwise=True)
    np.testing.assert_allclose(terms, expected, atol=1e-6)
    np.testing.assert_allclose(
        state_draws(model, ANIMALS | {"sigma": 0.2}, 1)["prey"][0], states[0], rtol=1e-5
    )
    theta = np.array([0.55, 0.028, 0.8, 0.024, 0.2, 0.3, 0, 0, 34, 6])
    expected = finite_differences(lambda t: kernel(model, t)[0], theta)
    np.testing.assert_allclose(kernel(model, theta)[1], expected, rtol=1e-4, atol=1e-5)


def test_dates_are_days_and_a_covariate_holds_until_the_next_row():
    index = pd.to_datetime(["2024-03-01", "2024-03-02", "2024-03-05", "2024-03-06"])
    dose, x = [1.0, 0.0, -2.0, 9.0], [0.5]
    for start, end, level in zip([0, 1, 4], [1, 4, 5], dose, strict=False):
        solved = solve_ivp(
            lambda t, x, u=level: -2 * (x - np.cos(t)) + u,
            (start, end),
            x[-1:],
            rtol=1e-11,
            atol=1e-12,
        )
        x.append(solved.y[0, -1])
    model = berliner(forced, pd.Series(x, index), covariates={"dose": dose})
    value = dz.log_likelihood(model, {"rate": 2, "x": 0.5, "sigma": 1e-4})
    assert value == pytest.approx(4 * stats.norm.logpdf(0, 0, 1e-4), abs=1e-3)


def test_a_stiff_value_gives_the_right_number_or_an_error():
    model = berliner(forced, np.cos(np.arange(5)), covariates={"dose": np.zeros(5)})
    value = dz.log_likelihood(model, {"rate": 1e4, "x": 1, "sigma": 1})
    assert value == pytest.approx(5 * stats.norm.logpdf(0), abs=1e-6)
    with pytest.raises(ValueError, match="too stiff"):
        dz.log_likelihood(model, {"rate": 1e9, "x": 1, "sigma": 1})


def test_a_prior_in_which_the_solution_blows_up():
    system = dz.Flow(lambda x, a: a * x**2, states={"x": 1.0}, params={"a": pm.Uniform.dist(0, 1)})
    y = dz.simulate(system, {"a": 0.2, "sigma": 0.05}, times=np.linspace(0, 2, 20), random_seed=1)[
        "y"
    ]
    model = berliner(system, y)
    assert dz.log_likelihood(model, {"a": 0.6, "sigma": 0.05}) == -np.inf
    low, high = fit(model).posterior["a"].quantile([0.005, 0.995])
    assert 0.17 < low < 0.2 < high < 0.23
    with pytest.raises(dz.EscapeError):
        dz.simulate(system, {"a": 0.6}, n=3)


@pytest.mark.slow
def test_every_chain_finds_the_frequency_for_every_seed():
    system = dz.Flow(
        lambda x, v, frequency: (v, -(frequency**2) * x),
        states={"x": pm.Normal.dist(0, 2), "v": pm.Normal.dist(0, 2)},
        params={"frequency": pm.Uniform.dist(0.5, 5)},
        observe=lambda x: x,
    )
    truth = {"frequency": 2, "x": 1, "v": 0, "sigma": 0.1}
    for seed in range(20):
        y = dz.simulate(system, truth, times=np.linspace(0, 30, 100), random_seed=seed)["y"]
        draws = fit(berliner(system, y), draws=400, random_seed=seed).posterior["frequency"]
        assert np.abs(draws - 2).max() < 0.02


@pytest.mark.slow
def test_the_published_lynx_and_hare_posterior_for_every_seed(outside):
    rate, effect = (
        pm.TruncatedNormal.dist(1, 0.5, lower=0),
        pm.TruncatedNormal.dist(0.05, 0.05, lower=0),
    )
    first = pm.LogNormal.dist(np.log(10), 1)
    priors = {
        "alpha": rate,
        "beta": effect,
        "gamma": rate,
        "delta": effect,
        "sigma": pm.LogNormal.dist(-1, 1),
    }
    model = berliner(
        lotka_volterra,
        outside.series("hudson_lynx_hare.csv"),
        family="lognormal",
        priors=priors | {"prey": first, "predator": first},
    )
    expected = list(outside.reference("posteriordb_lotka_volterra")["posterior"].values())
    means, sds = (np.array([each[key] for each in expected]) for key in ("mean", "sd"))
    for seed in range(20):
        posterior = fit(model, random_seed=seed).posterior
        draws = np.hstack(
            [posterior[name].values.reshape(4000, -1) for name in [*ANIMALS, "sigma"]]
        )
        assert np.abs((draws.mean(axis=0) - means) / sds).max() < 0.15
        np.testing.assert_allclose(draws.std(axis=0), sds, rtol=0.1)


@pytest.mark.slow
def test_the_search_for_a_start_sees_a_mirrored_mode_for_every_seed():
    normal = pm.Normal.dist(0, 2)
    spring = dz.Flow(
        lambda x, v, w: (v, -(w**2) * x),
        states={"x": normal, "v": normal},
        params={"w": pm.Uniform.dist(-1.6, 3)},
        observe=lambda x: x,
    )
    truth, times = {"w": 1.3, "x": 1, "v": 0, "sigma": 0.2}, np.linspace(0, 30, 40)
    y = dz.simulate(spring, truth, times=times, random_seed=1)["y"]
    posterior = Posterior(berliner(spring, y))
    for seed in range(20):
        assert not find_start(posterior, 0, np.random.default_rng(seed)).one_mode
