import dataclasses
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import optimize, stats
from scipy.integrate import solve_ivp
from scipy.special import logsumexp

import dynzoo as dz
from dynzoo import estimators

pytestmark = pytest.mark.filterwarnings("error::dynzoo.ConvergenceWarning", "error::RuntimeWarning")

QUADRATIC = dz.systems.quadratic
HENON, LORENZ = dz.systems.henon, dz.systems.lorenz63
CLASSIC_LORENZ = {"prandtl": 10, "rho": 28, "beta": 8 / 3}
# Only the product of its parameters matters.
PRODUCT = dz.Map(
    lambda x, p, q: 1 - p * q * x**2,
    states={"x": pm.Uniform.dist(-1, 1)},
    params={"p": pm.Uniform.dist(1, 2), "q": pm.Uniform.dist(1, 2)},
)
# Two columns in different units, a covariate, and a parameter in what is observed.
DRIVEN = dz.Map(
    lambda x, keep, rain: keep * x + rain,
    states={"x": pm.Normal.dist(0, 5)},
    params={"keep": pm.Uniform.dist(0, 1), "area": pm.Uniform.dist(10, 100)},
    observe=lambda x, area: (x, area * x),
)

FOR_CHAOS = [
    estimators.one_step,
    estimators.total_least_squares,
    estimators.mcsharry_smith,
    estimators.pisarenko_sornette,
    estimators.nakamura,
    estimators.shadowing_time,
    estimators.synchronisation,
    estimators.lalley_nobel,
]


def each(functions):
    return pytest.mark.parametrize("estimator", functions, ids=lambda function: function.__name__)


@cache
def quadratic(n, a=1.85, sigma=0.1, seed=0):
    rng = np.random.default_rng(seed)
    x = [rng.uniform(-0.8, 0.8)]
    for _ in range(n - 1):
        x.append(1 - a * x[-1] ** 2)
    return np.array(x), x + sigma * rng.standard_normal(n)


def henon(n):
    u = [0.1, 0.1]
    for _ in range(n + 100):
        u.append(1 - 1.4 * u[-1] ** 2 + 0.3 * u[-2])
    return np.array(u[-n:])


@cache
def lorenz(n, step=0.05):
    def rhs(_, s):
        return 10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]

    times = step * np.arange(n)
    x = solve_ivp(rhs, times[[0, -1]], [-5, -7, 20], "DOP853", times, rtol=1e-9, atol=1e-9).y[0]
    return pd.Series(x, times)


def orbits(a, first, rows):
    x = [first + 0 * a]
    for _ in range(rows - 1):
        x.append(1 - a * x[-1] ** 2)
    return np.stack(x, axis=-1)


def error(estimate, a=1.85):
    return estimate.params["a"] - a


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def flagged(estimator, message, *arguments, **options):
    with pytest.warns(dz.ConvergenceWarning, match=message):
        estimate = estimator(*arguments, **options)
    assert not estimate.converged
    return estimate


@each([*FOR_CHAOS, estimators.backward_iteration])
def test_every_estimator_takes_a_system_and_data(estimator):
    estimate = estimator(QUADRATIC, quadratic(600, sigma=0.02)[1])
    assert estimate.converged
    assert estimate.method == estimator.__name__
    assert all(type(value) is float for value in estimate.params.values())
    assert abs(error(estimate)) < 0.015
    assert estimate.params.get("sigma", 0.02) == pytest.approx(0.02, rel=0.12)
    with pytest.raises(dataclasses.FrozenInstanceError):
        estimate.cost = 0


@each(FOR_CHAOS)
def test_a_hidden_state_and_gaps(estimator, rng):
    y = henon(800) + 0.02 * rng.standard_normal(800)
    y[[0, 50, 300, 301, 302, 303, 600, 799]] = np.nan
    options = {"orbit": 5000} if estimator is estimators.mcsharry_smith else {}
    params = estimator(HENON, y, **options).params
    assert [params["a"], params["b"]] == pytest.approx([1.4, 0.3], abs=0.015)


def test_one_step_is_a_regression(rng):
    u = henon(300) + 0.05 * rng.standard_normal(300)
    expected, cost = np.linalg.lstsq(np.column_stack([-(u[1:-1] ** 2), u[:-2]]), u[2:] - 1)[:2]
    estimate = estimators.one_step(HENON, u)
    assert list(estimate.params.values()) == pytest.approx(expected, rel=1e-4)
    assert estimate.cost == pytest.approx(cost[0], rel=1e-5)
    assert list(estimators.one_step(HENON, u, priors={"b": 0.3}).params) == ["a"]


def test_one_step_stays_biased_while_moments_converge():
    x = quadratic(400_000)[0]
    m2, m4, noise = np.mean(x**2), np.mean(x**4), 0.1**2
    limit = 1.85 * (m4 + m2 * noise) / (m4 + 6 * m2 * noise + 3 * noise**2)
    assert limit - 1.85 < -0.1
    for n, within in [(1000, 0.04), (10_000, 0.015), (100_000, 0.005)]:
        estimate = estimators.one_step(QUADRATIC, quadratic(n)[1])
        assert estimate.params["a"] == pytest.approx(limit, abs=within)
    warnings.filterwarnings("ignore", ".*the noise variance comes out")  # sigma, at 1,000 rows
    errors = [
        rms([error(estimators.moments(quadratic(100_000, seed=i)[1][:n])) for i in range(12)])
        for n in (1000, 10_000, 100_000)
    ]
    assert errors[0] > 2 * errors[1] > 4 * errors[2]
    assert errors[2] < 0.015
    assert estimators.moments(quadratic(400_000)[1]).params["sigma"] == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("n", [1000, 100_000])
def test_moments_report_that_2_is_not_identified(n):
    for seed in range(5):
        estimate = flagged(estimators.moments, "not identified", quadratic(n, 2.0, seed=seed)[1])
        assert np.isnan(list(estimate.params.values())).all()


def test_a_negative_variance_is_no_sigma():
    y = quadratic(5000, sigma=0)[1]
    with pytest.warns(dz.ConvergenceWarning, match="noise variance"):
        estimates = [estimators.moments(y[k:]) for k in range(10)]
    assert any(np.isnan(each.params["sigma"]) for each in estimates)
    assert all(abs(error(each)) < 0.02 and each.params["sigma"] != 0 for each in estimates)


def test_moments_take_gaps_and_any_quadratic_map():
    renamed = dz.Map(lambda z, c: 1 - z * z * c, states={"z": 0.0}, params={"c": 1.0})
    y = quadratic(100_000)[1].copy()
    y[::9] = np.nan
    estimate = estimators.moments(y)
    assert abs(error(estimate)) < 0.04
    assert estimators.moments(renamed, y).params["c"] == estimate.params["a"]
    flagged(estimators.moments, "no quadratic map", 3 * y + 5)


def test_total_least_squares_and_mcsharry_smith_reduce_the_bias():
    y = quadratic(10_000)[1]
    bias = abs(error(estimators.one_step(QUADRATIC, y)))
    assert abs(error(estimators.total_least_squares(QUADRATIC, y))) < bias / 5
    assert abs(error(estimators.mcsharry_smith(QUADRATIC, y))) < bias / 20


@pytest.mark.parametrize("steps", [1, 3])
def test_total_least_squares_matches_brute_force(steps):
    y = quadratic(120)[1]
    windows = np.lib.stride_tricks.sliding_window_view(y, steps + 1)

    def cost(a):
        curve = orbits(a, np.linspace(-1.2, 1.2, 12_001), steps + 1)
        return np.sum(np.min(np.sum(curve**2, 1) - 2 * windows @ curve.T, 1)) + np.sum(windows**2)

    estimate = estimators.total_least_squares(QUADRATIC, y, steps=steps)
    expected = optimize.minimize_scalar(cost, bounds=(1.7, 2), options={"xatol": 1e-4})
    assert estimate.cost == pytest.approx(expected.fun, rel=1e-3)
    assert estimate.params["a"] == pytest.approx(expected.x, abs=2e-3)


def test_the_mcsharry_smith_cost_is_a_mixture_over_an_orbit():
    y = quadratic(400)[1]
    estimate = estimators.mcsharry_smith(QUADRATIC, y, priors={"sigma": 0.1}, orbit=50_000)
    x = quadratic(20_000, estimate.params["a"])[0]
    squares = (y[:-1, None] - x[:-1]) ** 2 + (y[1:, None] - x[1:]) ** 2
    expected = logsumexp(-squares / 0.02, axis=1) - np.log(0.02 * np.pi * len(x))
    assert estimate.cost == pytest.approx(-expected.sum(), abs=2)


@pytest.mark.parametrize("seed", range(3))
def test_least_squares_finds_the_lowest_of_many_minima(seed):
    y = quadratic(10, seed=seed)[1]
    a, first = np.meshgrid(np.linspace(1.5, 2, 300), np.linspace(-1, 1, 2001))
    grid = np.sum((orbits(a, first, 10) - y) ** 2, axis=-1)
    estimate = estimators.least_squares(QUADRATIC, y)
    orbit = orbits(estimate.params["a"], estimate.params["x"], 10)
    np.testing.assert_allclose(estimate.states["x"], orbit, atol=1e-9)
    assert estimate.cost == pytest.approx(np.sum((orbit - y) ** 2))
    assert 0.8 * grid.min() < estimate.cost <= grid.min()


@each([estimators.least_squares, estimators.maximum_likelihood])
def test_one_orbit_says_when_it_cannot_follow_the_data(estimator, rng):
    flagged(estimator, "too sensitive to follow", QUADRATIC, quadratic(300)[1])
    x = [0.3]
    for _ in range(300):
        x.append(1 - 1.0 * x[-1] ** 2 + 0.05 * rng.standard_normal())
    flagged(estimator, "short pieces", QUADRATIC, x)


def test_maximum_likelihood_weighs_each_column(rng):
    rain = rng.standard_normal(60)

    def means(keep, area, first):
        x = [first]
        for fall in rain[:-1]:
            x.append(keep * x[-1] + fall)
        return np.outer(x, [1, area])

    y = means(0.7, 40, 2) + [0.05, 20] * rng.standard_normal((60, 2))
    y[5:9, 0] = y[20, 1] = np.nan

    def cost(p):
        return -np.nansum(stats.norm.logpdf(y, means(*p[:3]), np.exp(p[3:])))

    expected = optimize.minimize(cost, [0.7, 40, 2, -3, 3])
    estimate = estimators.maximum_likelihood(DRIVEN, y, covariates={"rain": rain})
    assert list(estimate.params) == ["keep", "area", "x", "sigma[0]", "sigma[1]"]
    values = [*expected.x[:3], *np.exp(expected.x[3:])]
    assert list(estimate.params.values()) == pytest.approx(values, rel=1e-3)
    assert estimate.cost == pytest.approx(expected.fun)
    for estimator in (estimators.total_least_squares, estimators.nakamura):
        weighted = estimator(DRIVEN, y, priors={"sigma": [0.05, 20]}, covariates={"rain": rain})
        assert weighted.params == pytest.approx({"keep": 0.7, "area": 40}, rel=0.1)


def test_segments_are_fitted_apart_and_averaged():
    x, y = quadratic(60, 1.7, 0.02)
    fits = [
        optimize.least_squares(lambda p, k=k: orbits(*p, 5) - y[k : k + 5], [1.7, x[k]]).x[0]
        for k in range(0, 60, 5)
    ]
    estimate = estimators.pisarenko_sornette(QUADRATIC, y, length=5)
    assert estimate.params["a"] == pytest.approx(np.mean(fits), abs=1e-4)


def test_nakamura_ends_at_a_fixed_point_of_both_halves():
    y = quadratic(80, sigma=0.05)[1]
    estimate = estimators.nakamura(QUADRATIC, y)
    a, x = estimate.params["a"], estimate.states["x"].values
    assert np.sum((1 - x[1:]) * x[:-1] ** 2) / np.sum(x[:-1] ** 4) == pytest.approx(a, abs=2e-5)
    again = optimize.least_squares(
        lambda z: np.append(z - y, 10 * (1 - a * z[:-1] ** 2 - z[1:])), x
    )
    np.testing.assert_allclose(again.x, x, atol=3e-3)


def test_a_wider_radius_adds_the_time_that_errors_need_to_grow():
    y = quadratic(500, sigma=0.01)[1]
    narrow, wide = (
        estimators.shadowing_time(QUADRATIC, y, priors={"sigma": each}) for each in (0.01, 0.1)
    )
    exponent = np.mean(np.log(np.abs(2 * 1.85 * quadratic(500)[0])))
    assert narrow.cost - wide.cost == pytest.approx(np.log(10) / exponent, rel=0.3)
    assert abs(error(narrow)) < 0.003


def test_backward_iteration_matches_a_plain_loop():
    x, y = quadratic(200)

    def cost(a, last):
        state, total = last, (y[-1] - last) ** 2
        for value in y[-2::-1]:
            state = np.sign(value) * np.sqrt(np.maximum(1 - state, 0) / a)
            total = total + (value - state) ** 2
        return total

    a, last = np.meshgrid(np.linspace(1.8, 1.95, 601), y[-1] + np.linspace(-0.3, 0.3, 61))
    grid = cost(a, last)
    estimate = estimators.backward_iteration(QUADRATIC, y)
    assert estimate.params["a"] == pytest.approx(a.flat[grid.argmin()], abs=1e-3)
    assert estimate.cost == pytest.approx(grid.min(), rel=1e-3)
    gappy = np.where(np.arange(200) % 5, y, np.nan)
    given = estimators.backward_iteration(QUADRATIC, gappy, branches=x > 0)
    orbit = given.states["x"].values
    np.testing.assert_allclose(orbit[1:], 1 - given.params["a"] * orbit[:-1] ** 2, atol=1e-6)
    assert rms(orbit - x) < 0.03
    flagged(estimators.backward_iteration, "branches are wrong", QUADRATIC, y, branches=x < 0)


def test_with_guessed_branches_the_error_levels_off():
    for n in (10_000, 100_000):
        x, y = quadratic(n)
        assert error(estimators.backward_iteration(QUADRATIC, y)) == pytest.approx(0.015, abs=0.003)
    assert abs(error(estimators.backward_iteration(QUADRATIC, y, branches=x > 0))) < 0.001


@pytest.mark.slow
@pytest.mark.parametrize(("sigma", "rate"), [(0.001, 1), (0.1, 2 / 3)])
def test_with_the_right_branches_the_error_keeps_falling(sigma, rate):
    # Near the fold a state moves by the root of a change in a. Once the data pass that close, the
    # cost grows like n * change**1.5, which slows the rate from 1 to 2/3.
    def size(n):
        series = [quadratic(n, sigma=sigma, seed=seed) for seed in range(40)]
        fits = [estimators.backward_iteration(QUADRATIC, y, branches=x > 0) for x, y in series]
        return rms([error(fit) for fit in fits])

    measured = np.log(size(100) / size(5000)) / np.log(50)
    assert measured == pytest.approx(rate, abs=0.15)


def test_synchronisation_recovers_lorenz(rng):
    x = lorenz(1000)
    assert estimators.synchronisation(LORENZ, x).params == pytest.approx(CLASSIC_LORENZ, rel=1e-4)
    y = (x + 0.3 * rng.standard_normal(1000)).sample(frac=0.9, random_state=1)  # at uneven times
    assert estimators.synchronisation(LORENZ, y).params == pytest.approx(CLASSIC_LORENZ, rel=0.02)
    flagged(estimators.synchronisation, "trust", QUADRATIC, quadratic(500)[1], gain=0.05)


@pytest.mark.slow
@each([estimators.total_least_squares, estimators.pisarenko_sornette, estimators.nakamura])
def test_a_flow_with_hidden_states(estimator, rng):
    estimate = estimator(LORENZ, lorenz(1000)[:25.0] + 0.1 * rng.standard_normal(501))
    assert estimate.params == pytest.approx(CLASSIC_LORENZ | {"sigma": 0.1}, rel=0.1)


@each([estimators.one_step, estimators.nakamura, estimators.synchronisation])
def test_what_is_not_identified_is_nan(estimator):
    estimate = flagged(estimator, "not identified", PRODUCT, quadratic(200, sigma=0.02)[1])
    assert np.isnan([estimate.params["p"], estimate.params["q"]]).all()


@each([estimators.one_step, estimators.pisarenko_sornette, estimators.backward_iteration])
def test_a_prior_that_holds_the_estimate_back_is_named(estimator):
    priors = {"a": pm.Uniform.dist(1, 1.6)}
    flagged(estimator, "edge of its prior", QUADRATIC, quadratic(200)[1], priors=priors)


@each([*FOR_CHAOS, estimators.least_squares, estimators.backward_iteration, estimators.moments])
def test_data_in_the_wrong_units_never_pass(estimator):
    options = {"orbit": 500} if estimator is estimators.mcsharry_smith else {}
    flagged(estimator, "trust", QUADRATIC, 50 + 10 * quadratic(60)[1], **options)


def test_denoising_is_the_mean_over_matching_windows(rng):
    y = quadratic(400)[0] + rng.uniform(-0.02, 0.02, 400)
    y[100] = np.nan
    windows = np.lib.stride_tricks.sliding_window_view(y, 5)
    alike = np.abs(windows[:, None] - windows).max(axis=2) <= 0.06
    few = (alike.sum(axis=1) > 0) & (alike.sum(axis=1) < 23)  # more would be sampled from
    result = estimators.denoise(y, bound=0.02, window=2)
    expected = alike[few] @ np.nan_to_num(y[2:-2]) / alike[few].sum(axis=1)
    assert few.mean() > 0.7
    np.testing.assert_allclose(result[2:-2][few], expected)
    np.testing.assert_array_equal(result[98:103], y[98:103])


def test_the_denoising_error_falls_with_n(rng):
    x = henon(20_000)
    y = x + rng.uniform(-0.03, 0.03, len(x))
    errors = [
        np.abs(estimators.denoise(y[:n], bound=0.03) - x[:n]).mean().item()
        for n in (200, 2000, 20_000)
    ]
    assert 0.03 / 2 > errors[0] > 1.2 * errors[1] > 1.2**2 * errors[2]
    assert errors[2] < 0.03 / 2 / 2.5


@pytest.mark.parametrize("tau", [0, 0.01])
def test_the_reconstructed_map_converges(tau, rng):
    x, grid = [0.3], np.linspace(-0.6, 0.95, 200)
    for shock in tau * rng.uniform(-1.7, 1.7, 30_000):
        x.append(1 - 1.7 * x[-1] ** 2 + shock)
    errors = [
        rms(estimators.reconstruct(x[:n])(grid) - (1 - 1.7 * grid**2)) for n in (300, 3000, 30_000)
    ]
    assert errors[0] > 1.5 * errors[1] > 1.5**2 * errors[2]
    assert errors[2] < (1e-3 if tau else 1e-6)


def test_reconstruction_from_delays():
    u = henon(5200)
    learned = estimators.reconstruct(np.where(np.arange(5000) % 50, u[:5000], np.nan), dimension=2)
    later = estimators.embed(u[5000:], dimension=2, lag=1)[:-1]
    assert rms(learned(later) - u[5002:]) < 1e-3
    assert np.isnan(learned([[9, 9], [np.nan, 0]])).all()


def test_the_choice_of_lag_and_dimension(rng):
    assert estimators.embed(henon(3000)).attrs == {"dimension": 2, "lag": 1}
    x = lorenz(3000).to_numpy().copy()
    x[::200] = np.nan
    vectors = estimators.embed(x)
    assert vectors.attrs["dimension"] == 3
    assert 0.1 < 0.05 * vectors.attrs["lag"] <= 0.2
    with pytest.raises(ValueError, match="noisy or has many dimensions"):
        estimators.choose_dimension(rng.standard_normal(1000))


@pytest.mark.slow
def test_the_marginal_estimate_matches_a_dense_gaussian():
    y = dz.simulate(dz.systems.ar1, {"phi": 0.8, "tau": 2, "sigma": 1.5}, n=120, random_seed=1)["y"]
    y[10:14] = np.nan
    seen = np.flatnonzero(np.isfinite(y))

    def cost(p):
        cov = p[1] ** 2 / (1 - p[0] ** 2) * p[0] ** np.abs(seen - seen[:, None])
        return -stats.multivariate_normal.logpdf(y[seen], cov=cov + p[2] ** 2 * np.eye(len(seen)))

    expected = optimize.minimize(cost, [0.8, 2, 1.5], bounds=[(0, 0.99), (0.1, 9), (0.1, 9)])
    estimate = estimators.marginal_likelihood(dz.systems.ar1, y)
    assert list(estimate.params.values()) == pytest.approx(expected.x, rel=1e-3)
    assert estimate.cost == pytest.approx(expected.fun)
    # One value shows only the total variance.
    lone = flagged(estimators.marginal_likelihood, "not identified", dz.systems.ar1, [3.0])
    assert np.isnan(lone.params["phi"])


@pytest.mark.slow
def test_the_marginal_estimate_needs_no_gradient():
    y = quadratic(300)[1].copy()
    y[40:43] = np.nan
    estimate = estimators.marginal_likelihood(QUADRATIC, y)
    model = dz.models.berliner(QUADRATIC, y)
    grid = [dz.log_likelihood(model, {"a": a, "sigma": 0.1}) for a in np.linspace(1.84, 1.86, 81)]
    assert -estimate.cost > max(grid) - 0.5
    assert abs(error(estimate)) < 0.002
    assert estimate.params["sigma"] == pytest.approx(
        rms(np.nan_to_num(y - quadratic(300)[0])), 0.03
    )


@pytest.mark.slow
def test_the_marginal_estimate_reports_a_lost_orbit(rng):
    y = henon(200) + 0.05 * rng.standard_normal(200)
    flagged(estimators.marginal_likelihood, "peak", dz.models.berliner(HENON, y, method="direct"))


Y = quadratic(100)[1]
GAPPY = np.where(np.arange(100) % 2, Y, np.nan)
UNEVEN = pd.Series(Y, np.arange(100) ** 1.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: estimators.one_step(Y, QUADRATIC), "first argument"),
        (lambda: estimators.one_step(dz.systems.ar1, Y), "marginal_likelihood"),
        (lambda: estimators.one_step(QUADRATIC, [0.1, 0.2]), "holds 2 values"),
        (lambda: estimators.one_step(QUADRATIC, GAPPY), "too many gaps"),
        (lambda: estimators.one_step(QUADRATIC, Y, priors={"a": 1.8}), "nothing to estimate"),
        (lambda: estimators.one_step(QUADRATIC, Y, priors={"r": 1.8}), "known names"),
        (lambda: estimators.one_step(QUADRATIC, Y, priors={"a": pm.Flat.dist()}), "improper"),
        (lambda: estimators.one_step(QUADRATIC, Y, priors={"sigma": 0}), "cannot be fixed at 0"),
        (lambda: estimators.total_least_squares(HENON, Y, steps=1), "at least 2"),
        (lambda: estimators.pisarenko_sornette(QUADRATIC, Y, length=2), "at least 3"),
        (lambda: estimators.mcsharry_smith(DRIVEN, Y), "no invariant measure"),
        (lambda: estimators.mcsharry_smith(LORENZ, UNEVEN), "one spacing"),
        (lambda: estimators.backward_iteration(HENON, Y), "one state"),
        (lambda: estimators.backward_iteration(QUADRATIC, GAPPY), "gap at 0"),
        (lambda: estimators.backward_iteration(QUADRATIC, Y, branches=[0, 1]), "100 rows"),
        (lambda: estimators.backward_iteration(QUADRATIC, Y, branches=np.sign(Y)), "from 0"),
        (lambda: estimators.nakamura(QUADRATIC, Y, stiffness=0), "above 0"),
        (lambda: estimators.shadowing_time(QUADRATIC, Y, radius=-1), "above 0"),
        (lambda: estimators.synchronisation(QUADRATIC, Y, gain=2), "at most 1"),
        (lambda: estimators.synchronisation(dz.systems.ricker, Y), "shows none of the states"),
        (lambda: estimators.moments(dz.systems.logistic, Y), "is for the map"),
        (lambda: estimators.moments(QUADRATIC), "needs the data"),
        (lambda: estimators.moments(GAPPY), "0 pairs"),
        (lambda: estimators.marginal_likelihood(QUADRATIC), "or else a model"),
        (lambda: estimators.denoise(Y, bound=0), "above 0"),
        (lambda: estimators.denoise(GAPPY, bound=0.1), "without a gap"),
        (lambda: estimators.reconstruct(GAPPY), "0 steps"),
        (lambda: estimators.embed(Y, dimension=3, lag=50), "too few"),
        (lambda: estimators.choose_lag(np.ones(100)), "that vary"),
        (lambda: estimators.choose_lag(np.arange(100_000.0)), "trend"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
