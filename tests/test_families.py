"""Each observation family against SciPy, through the direct and the backward filter."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp

import dynzoo as dz
from dynzoo.distribution import find_terms
from dynzoo.likelihood import thetas_at
from oracles import finite_differences

ricker = dz.systems.ricker

# The family's parameters, the capacity, and the law given the mean.
CASES = {
    "lognormal": ({"sigma": 0.3}, 7.0, lambda mean: stats.lognorm(0.3, scale=mean)),
    "student_t": ({"sigma": 1.5, "nu": 3.0}, 7.0, lambda mean: stats.t(3, mean, 1.5)),
    "poisson": ({}, 7.0, stats.poisson),
    "negative_binomial": ({"dispersion": 4.0}, 7.0, lambda mean: stats.nbinom(4, 4 / (4 + mean))),
    "binomial": ({"trials": 20}, 0.3, lambda chance: stats.binom(20, chance)),
}
FAMILIES = pytest.mark.parametrize("family", CASES)


def log_density(law, y):
    return law.logpmf(y) if hasattr(law, "pmf") else law.logpdf(y)


def simulated(family, n):
    noise, capacity, law = CASES[family]
    truth = {"r": 2.8, "capacity": capacity} | noise
    return truth, law, dz.simulate(ricker, truth | {"x": 0.7}, n=n, family=family, random_seed=1)


@FAMILIES
def test_draws_likelihood_and_gradient(family, rng):
    truth, law, data = simulated(family, 3000)
    each, y = law(truth["capacity"] * data["x"].values), data["y"].values
    below = each.cdf(y) - rng.random(len(y)) * each.pmf(y) if hasattr(each, "pmf") else each.cdf(y)
    assert stats.kstest(below, "uniform").pvalue > 0.001

    fixed = {k: truth.pop(k) for k in list(truth) if k == "trials"}
    model = dz.models.berliner(ricker, y[:12], family=family, method="direct", priors=fixed)
    truth["x"] = 0.7
    assert dz.log_likelihood(model, truth) == pytest.approx(log_density(each, y)[:12].sum())

    (term,) = find_terms(model)
    theta = thetas_at(model, term, {k: np.array([v]) for k, v in truth.items()}, 1)[0]
    found = term.filter.run("likelihood", theta[None], term.data, room=len(theta))[1][0]
    expected = finite_differences(
        lambda t: term.filter.run("likelihood", t[None], term.data)[0][0], theta, 1e-7
    )
    free = np.arange(len(theta)) != 2 if fixed else slice(None)
    np.testing.assert_allclose(found[free], expected[free], rtol=1e-5, atol=1e-5)


@pytest.mark.slow
@FAMILIES
def test_the_backward_filter_equals_brute_force(family):
    truth, law, data = simulated(family, 10)
    y, x = data["y"].values, np.linspace(0, 3, 400_001)[1:]
    total = np.zeros(len(x))
    for value in y:
        total += log_density(law(truth["capacity"] * x), value)
        x = x * np.exp(2.8 * (1 - x))
    model = dz.models.berliner(
        ricker, y, family=family, priors=truth | {"x": pm.Uniform.dist(0, 3)}
    )
    assert dz.log_likelihood(model, {}) == pytest.approx(
        logsumexp(total) - np.log(len(x)), abs=0.01
    )


def test_large_counts_and_gaps_are_kept_intact():
    model = dz.models.berliner(ricker, [2.0, np.nan, 50000.0], family="poisson", method="direct")
    np.testing.assert_array_equal(model["y_data"].get_value(), [2, np.nan, 50000])
    expected = stats.poisson.logpmf([2, 50000], 9).sum()
    assert dz.log_likelihood(model, {"r": 1, "capacity": 9, "x": 1}) == pytest.approx(expected)
