"""Linear systems whose matrices follow the time and covariates."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.linalg import block_diag, solve_discrete_lyapunov
from statsmodels.tsa.statespace.sarimax import SARIMAX

import dynzoo as dz
from dynzoo import graphs
from dynzoo.distribution import find_terms
from dynzoo.filters.contract import Filter
from dynzoo.filters.kalman import KALMAN
from dynzoo.likelihood import thetas_at
from dynzoo.plans.linear import plan_linear
from oracles import dense_gaussian, finite_differences
from zoo import state_draws

linear_gaussian = dz.models.linear_gaussian
ROWS = 14
RAIN = np.cos(0.7 * np.arange(ROWS))
TRUTH = {"a": 0.6, "b": 1.4}
FIRST = (np.array([1.0, -2.0, 0.5]), np.diag([1.0, 2.0, 3.0]) + 0.3)


def matrices(a, b, t, rain, ops=pt):
    shared = 0.2 * a * ops.sin(t)
    return {
        "transition": [[a * rain, 0.3, 0], [0.1, 0.5, -0.2 * b], [ops.cos(t) / 4, 0.2, 0.4]],
        "observation": [[1, b * rain, 0.5], [0.3, 1, a]],
        "state_cov": [[1 + b**2 * rain**2, shared, 0], [shared, 0.7, 0], [0, 0, a**2]],
        "observation_cov": [[ops.exp(a * rain), 0.2], [0.2, 2]],
        "state_offset": [a * t / 10, 1, 0],
        "observation_offset": [b * rain, -3],
    }


forced = dz.Linear(
    matrices, params={"a": pm.Uniform.dist(0, 0.8), "b": pm.Uniform.dist(0, 2)}, initial=FIRST
)
regression = dz.Linear(
    lambda phi, beta, tau, price: {
        "transition": phi,
        "observation": 1,
        "state_cov": tau**2,
        "observation_cov": 0,
        "observation_offset": beta * price,
    },
    params={"phi": pm.Uniform.dist(-1, 1), "beta": pm.Normal.dist(0, 5), "tau": dz.priors.noise_sd},
    initial="stationary",
)


def stacked(point, start, y):
    """The whole series as one row of a system whose state is the whole path."""
    each = [matrices(*point, t, RAIN[t], np) for t in range(len(y))]
    each = [{name: np.array(value, float) for name, value in row.items()} for row in each]
    mean, cov = FIRST
    if start == "stationary":
        mean = np.linalg.solve(np.eye(3) - each[0]["transition"], each[0]["state_offset"])
        cov = solve_discrete_lyapunov(each[0]["transition"], each[0]["state_cov"])
    steps = np.eye(3 * len(y))
    steps[3:, :-3] -= block_diag(*(row["transition"] for row in each[:-1]))
    spread = np.linalg.inv(steps)
    mean = spread @ np.concatenate([mean, *(row["state_offset"] for row in each[:-1])])
    cov = spread @ block_diag(cov, *(row["state_cov"] for row in each[:-1])) @ spread.T
    if start == "diffuse":
        cov = cov + 1e7 * spread[:, :3] @ spread[:, :3].T
    whole = {
        "transition": np.eye(len(mean)),
        "state_cov": cov,
        "observation": block_diag(*(row["observation"] for row in each)),
        "observation_cov": block_diag(*(row["observation_cov"] for row in each)),
        "observation_offset": np.concatenate([row["observation_offset"] for row in each]),
    }
    total, mean, cov = dense_gaussian(whole, mean, cov, y.reshape(1, -1))
    return total + 1.5 * np.log(2e7 * np.pi) * (start == "diffuse"), mean.ravel(), cov


def case(start):
    y = 2 * np.random.default_rng(3).normal(size=(ROWS, 2))
    y[0, 1] = y[5] = y[9, 0] = np.nan
    initial = FIRST if start == "given" else start
    return linear_gaussian(forced, y, covariates={"rain": RAIN}, initial=initial), y


STARTS = pytest.mark.parametrize("start", ["given", "stationary", "diffuse"])


@STARTS
def test_equals_one_dense_gaussian_also_on_the_first_rows(start):
    (model, y), slack = case(start), 1e-4 if start == "diffuse" else 1e-9
    expected = stacked(TRUTH.values(), start, y)[0]
    assert dz.log_likelihood(model, TRUTH) == pytest.approx(expected, abs=slack)
    (term,) = find_terms(model)
    theta = thetas_at(model, term, {k: np.array([v]) for k, v in TRUTH.items()}, 1)
    early = term.filter.run("likelihood", theta, (y[:8], *term.data[1:]))[0][0]
    assert early == pytest.approx(stacked(TRUTH.values(), start, y[:8])[0], abs=slack)
    assert np.isnan(term.filter.run("likelihood", theta[:, :-1], term.data)[0][0])


@STARTS
def test_gradient_matches_finite_differences(start):
    model, _ = case(start)
    (term,) = find_terms(model)

    def theta(point):
        return thetas_at(model, term, dict(zip(TRUTH, point[:, None], strict=True)), 1)

    def value(theta):
        return term.filter.run("likelihood", theta, term.data)[0][0]

    point = np.array([*TRUTH.values()])
    centre = theta(point)
    gradient = term.filter.run("likelihood", centre, term.data, room=centre.size)[1][0]
    expected = finite_differences(lambda z: value(theta(z)), point)
    np.testing.assert_allclose(finite_differences(theta, point)[:, 0] @ gradient, expected, 1e-6)
    # Each row's own entries, short of those in the noise, which must move in pairs.
    positions = term.data[2][1:, 0]
    entries = centre.size - ROWS * len(positions) + np.flatnonzero(np.tile(positions < 20, ROWS))
    moves = np.eye(centre.size)[entries]
    expected = finite_differences(lambda z: value(centre + z @ moves), np.zeros(len(moves)))
    np.testing.assert_allclose(gradient[entries], expected, rtol=1e-5, atol=1e-6)


def test_draws_and_simulations_have_the_dense_law():
    model, y = case("given")
    draws = state_draws(model, TRUTH, 20_000).to_dataarray().transpose("draw", "time", ...).values
    _, mean, cov = stacked(TRUTH.values(), "given", y)
    flat, sd = draws.reshape(len(draws), -1), np.sqrt(np.diag(cov))
    assert np.abs((flat.mean(axis=0) - mean) / sd).max() < 0.03
    assert np.abs((np.cov(flat.T) - cov) / np.outer(sd, sd)).max() < 0.04

    data = dz.simulate(
        forced, TRUTH, n=500, covariates={"rain": np.tile(RAIN, 40)[:500]}, random_seed=1
    )
    x, shocks = data[["x0", "x1", "x2"]].to_dataarray().values.T, []
    for t in range(499):
        m = matrices(*TRUTH.values(), t, RAIN[t % ROWS], np)
        mean = np.vstack([m["transition"], m["observation"]]) @ x[t]
        gap = (
            [*x[t + 1], *data["y"].values[t]]
            - mean
            - [*m["state_offset"], *m["observation_offset"]]
        )
        root = np.linalg.cholesky(block_diag(m["state_cov"], m["observation_cov"]))
        shocks.append(np.linalg.solve(root, gap))
    assert min(stats.kstest(each, "norm").pvalue for each in np.transpose(shocks)) > 0.001


def test_regression_with_correlated_errors_equals_statsmodels(rng):
    price = rng.normal(size=200)
    truth = {"phi": 0.7, "beta": -2.0, "tau": 0.5}
    y = dz.simulate(regression, truth, n=200, covariates={"price": price}, random_seed=rng)["y"]
    y[[3, 50]] = np.nan
    model = linear_gaussian(regression, y, covariates={"price": price})
    peer = SARIMAX(y.values, price, order=(1, 0, 0))
    terms = dz.log_likelihood(model, truth, pointwise=True)
    np.testing.assert_allclose(terms, np.delete(peer.loglikeobs([-2, 0.7, 0.25]), [3, 50]))


@pytest.mark.slow
def test_fit_of_a_regression_agrees_with_statsmodels(rng):
    price = {"price": rng.normal(size=1000)}
    truth = {"phi": 0.7, "beta": -2.0, "tau": 0.5}
    y = dz.simulate(regression, truth, n=1000, covariates=price, random_seed=rng)["y"]
    model = linear_gaussian(regression, y, covariates=price)
    idata = dz.fit(model, random_seed=1, progressbar=False)
    peer = SARIMAX(y.values, price["price"], order=(1, 0, 0)).fit(disp=False, cov_type="oim")
    assert (idata.attrs["converged"], idata.attrs["sampler"]) == (1, "nuts")
    for name, estimate, error in zip(["beta", "phi"], peer.params, peer.bse, strict=False):
        assert idata.posterior[name].mean() == pytest.approx(estimate, abs=0.15 * error)
        assert idata.posterior[name].std() == pytest.approx(error, rel=0.1)


def test_a_plan_can_let_parameters_change_and_follows_longer_inputs(rng):
    y = rng.normal(size=30)
    plan = plan_linear(dz.systems.ar1, y, {"sigma": 0}, None).varying_with(["phi", "tau"])
    inputs = pytensor.shared(plan.series.inputs)
    phi = pt.switch(inputs[:, 0] < 12, np.float64(0.8), np.float64(-0.3))
    theta = plan.theta({"phi": phi, "tau": 2.0, "sigma": 0.0}, inputs)
    data = (y[:, None], plan.series.inputs, plan.first_state(KALMAN)[1])
    value = Filter(KALMAN, dz.systems.ar1).run("likelihood", graphs.value_of(theta)[None], data)[0]
    steps = stats.norm.logpdf(y[1:], np.where(np.arange(29) < 12, 0.8, -0.3) * y[:-1], 2)
    assert value[0] == pytest.approx(steps.sum() + stats.norm.logpdf(y[0], 0, 2 / 0.6))
    inputs.set_value(np.arange(45.0)[:, None])
    assert len(graphs.value_of(theta)) == 10 + 2 * 45


def drifting(variance):
    return dz.Linear(
        lambda a, t: {
            "transition": 1,
            "observation": 1,
            "state_cov": 1,
            "observation_cov": variance(a, t),
        },
        params={"a": pm.Uniform.dist(0, 9)},
        initial=(0, 1),
    )


def test_a_covariance_that_turns_invalid_later():
    system = drifting(lambda a, t: a - t)
    assert dz.log_likelihood(linear_gaussian(system, np.ones(4)), {"a": 2.9}) == -np.inf
    with pytest.raises(ValueError, match=r"observation_cov must be .* at row 3"):
        dz.simulate(system, {"a": 2.9}, n=5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linear_gaussian(regression, [1, 2]), r"takes \['price'\]"),
        (lambda: linear_gaussian(regression, [1, 2], covariates={"price": [1, None]}), "missing"),
        (lambda: linear_gaussian(dz.systems.ar1, [1], covariates={"price": [1]}), "take none"),
        (lambda: drifting(lambda a, t: a if t == 3 else 2 * a), "pt.eq"),
        (lambda: dz.simulate(drifting(lambda a, t: a / (t - 2) ** 2), {"a": 1}, n=4), "at row 2"),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
