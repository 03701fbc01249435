"""Change points and networks, against a plain sum over the row of the change."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import dynzoo as dz
from dynzoo.models import change_point
from dynzoo.systems import ar1, coupled_maps, quadratic
from oracles import finite_differences
from zoo import at_values, fit, spiral

RING = np.roll(np.eye(10), 1, 0) + np.roll(np.eye(10), -1, 0)


def steps_by_hand(y, before, after):
    """log p(y, change) for the quadratic map seen exactly, for each change from row 2 on."""
    old, new = (stats.norm.logpdf(y[1:], 1 - a * y[:-1] ** 2, tau) for a, tau in (before, after))
    logs = [old[: change - 1].sum() + new[change - 1 :].sum() for change in range(2, len(y))]
    return np.array(logs) + np.log(0.5 / len(logs))


def kalman_by_hand(y, before, after, mean, cov):
    """The same for regimes `(transition, offset, state_cov, sigma)` whose first state is seen."""
    logs = np.zeros(len(y) - 2)
    for change in range(2, len(y)):
        m, p = np.array(mean, float), np.array(cov, float)
        for k, value in enumerate(y):
            transition, offset, noise, sigma = map(np.asarray, after if k >= change else before)
            if k:
                m, p = transition @ m + offset, transition @ p @ transition.T + noise
            if not np.isnan(value):
                variance = p[0, 0] + sigma**2
                logs[change - 2] += stats.norm.logpdf(value, m[0], np.sqrt(variance))
                m, p = m + p[0] * (value - m[0]) / variance, p - np.outer(p[0], p[0]) / variance
    return logs - np.log(len(logs))


def check(model, params, logs):
    assert dz.log_likelihood(model, params) == pytest.approx(logsumexp(logs), abs=1e-4)
    np.testing.assert_allclose(dz.regimes(model, params)["change"][2:], softmax(logs), atol=1e-5)
    terms = dz.log_likelihood(model, params, pointwise=True)
    assert terms.sum().item() == pytest.approx(logsumexp(logs), abs=1e-4)


def check_gradient(model, rng):
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    point = np.concatenate([np.ravel(value) for value in model.initial_point().values()])
    point += rng.uniform(-0.3, 0.3, len(point))
    expected = finite_differences(lambda z: function(z)[0], point, step=1e-5)
    np.testing.assert_allclose(function(point)[1], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.filterwarnings("ignore:PyTensor could not link")
def test_exact_states(rng):
    truth = {"a": 1.6, "a_after": 1.55, "tau": 0.02, "tau_after": 0.03}
    y = dz.simulate(quadratic, truth | {"change": 15}, n=30, random_seed=1)["y"].values
    model = change_point(quadratic, y, changes=["a", "tau"], setting="dynamical_noise")
    check(model, truth, steps_by_hand(y, (1.6, 0.02), (1.55, 0.03)))
    check_gradient(model, rng)


@pytest.mark.filterwarnings("ignore:PyTensor could not link")
@pytest.mark.slow
def test_a_linear_system(rng):
    truth = {"phi": 0.5, "phi_after": -0.4, "tau": 1.5, "sigma": 0.3, "sigma_after": 0.8}
    y = dz.simulate(ar1, truth | {"change": 9}, n=20, random_seed=1)["y"].values
    y[[4, 19]] = np.nan
    model = change_point(ar1, y, changes=["phi", "sigma"])
    regimes = ([[0.5]], 0, 2.25, 0.3), ([[-0.4]], 0, 2.25, 0.8)
    check(model, truth, kalman_by_hand(y, *regimes, [0], [[3]]))
    check_gradient(model, rng)
    ahead = dz.forecast(model, at_values(truth, 3000), steps=12, random_seed=1)["y"][..., -1]
    assert ahead.var().item() == pytest.approx(2.25 / 0.84 + 0.64, rel=0.1)


@pytest.mark.slow
def test_hidden_states_of_a_map():
    truth = {"a": 0.9, "a_after": 0.1, "tau": [0.3, 0.2], "sigma": 0.2}
    y = dz.simulate(spiral, truth | {"change": 9}, n=20, random_seed=1)["y"].values
    regimes = [([[a, 0.3], [-0.4, 0.5]], [0, 0.1], np.diag([0.09, 0.04]), 0.2) for a in (0.9, 0.1)]
    check(change_point(spiral, y), truth, kalman_by_hand(y, *regimes, [1, 0], np.diag([4, 1])))


def test_the_change_is_the_first_row_of_the_new_regime():
    x = dz.simulate(quadratic, {"a": 1, "a_after": 0, "change": 3, "x": 0.5}, n=5)["x"].values
    np.testing.assert_allclose(x, [0.5, 0.75, 0.4375, 1, 1])


def test_between_limits_the_times_and_bad_input_is_refused():
    y = pd.Series(np.sin(np.arange(12.0)), range(2001, 2013))
    model = change_point(ar1, y, changes="tau", between=(2005, 2007), priors={"tau": 1})
    change = dz.regimes(model, {"phi": 0.1, "sigma": 1, "tau_after": 2})["change"]
    assert list(change["time"][change > 1e-12]) == [2005, 2006, 2007]
    for options, message in (
        ({"changes": ["x"]}, "changes names"),
        ({"changes": ["tau"], "priors": {"phi_after": 0.1}}, "priors names"),
        ({"between": (1990, 2001)}, "No row"),
        ({"setting": "berliner"}, "setting must be"),
    ):
        with pytest.raises(ValueError, match=message):
            change_point(ar1, y, **options)
    with pytest.raises(ValueError, match="between="):
        change_point(ar1, np.sin(np.arange(3000.0)))


def test_a_network_steps_as_its_equation_says():
    weights = np.array([[0, 1, 3], [0, 0, 0], [1, 0, 0]])
    network = coupled_maps(quadratic, weights, separate=["a"])
    values = {"a0": 1.5, "a1": 1.7, "a2": 1.9, "coupling": 0.2, "x0": 0.1, "x1": 0.5, "x2": -0.7}
    f = 1 - np.array([1.5, 1.7, 1.9]) * np.array([0.1, 0.5, -0.7]) ** 2
    expected = 0.8 * f + 0.2 * np.array([(f[1] + 3 * f[2]) / 4, f[1], f[0]])
    np.testing.assert_allclose(dz.simulate(network, values, n=2)["y"][1], expected)


@pytest.mark.slow
def test_a_change_in_a_network_of_ten_nodes_is_recovered():
    network = coupled_maps(quadratic, RING)
    truth = {"a": 1.6, "coupling": 0.1, "coupling_after": 0.13, "tau": 0.02}
    y = dz.simulate(network, truth | {"change": 120}, n=300, random_seed=1)["y"]
    model = change_point(network, y, changes=["coupling"], setting="dynamical_noise")
    idata = fit(model, chains=2, draws=500)
    for name in ("a", "coupling", "coupling_after"):
        assert abs(idata.posterior[name].mean() - truth[name]) < 3 * idata.posterior[name].std()
    assert dz.regimes(model, idata)["change"].sel(time=slice(117, 123)).sum() > 0.95


@pytest.mark.slow
def test_terms_sum_to_the_total_when_some_changes_are_impossible():
    truth = {"a": 0.05, "tau": 0.4, "tau_after": 1}
    y = dz.simulate(quadratic, truth | {"change": 8}, n=16, noise="uniform", random_seed=1)["y"]
    y[5] = np.nan
    model = change_point(quadratic, y, changes=["tau"], setting="dynamical_noise", noise="uniform")
    terms = dz.log_likelihood(model, truth, pointwise=True, random_seed=1)
    assert terms.sum().item() == pytest.approx(
        dz.log_likelihood(model, truth, random_seed=1), abs=0.05
    )
