"""The ready linear systems, and the priors that keep them valid."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from statsmodels.tsa.arima_process import arma_pacf
from statsmodels.tsa.statespace.sarimax import SARIMAX
from statsmodels.tsa.statespace.structural import UnobservedComponents
from statsmodels.tsa.statespace.varmax import VARMAX

import dynzoo as dz
from dynzoo import graphs
from dynzoo.systems import autoregression, local_trend, seasonal, vector_autoregression
from oracles import distance, finite_differences, quadrature
from zoo import fit

linear_gaussian = dz.models.linear_gaussian
AR2 = {"phi": [0.5, 0.3], "tau": 2.0, "mean": 10.0}
VAR = {"tau": [1.0, 2.0], "rho": [0.6], "mean": [5.0, -1.0]}


@pytest.mark.parametrize("noise", [{}, {"sigma": 0.7}])
def test_autoregression_equals_statsmodels(noise):
    system = autoregression(2, observation_noise=bool(noise))
    y = dz.simulate(system, AR2 | noise, n=300, random_seed=1)["y"].values
    y[[0, 7, 8, 200]] = np.nan
    peer = SARIMAX(y - 10, order=(2, 0, 0), measurement_error=bool(noise), tolerance=0)
    expected = peer.loglike([0.5, 0.3, *[0.49] * bool(noise), 4.0])
    assert dz.log_likelihood(linear_gaussian(system, y), AR2 | noise) == pytest.approx(expected)
    assert dz.log_likelihood(linear_gaussian(system, y, priors=AR2), noise) == pytest.approx(
        expected
    )


def test_a_diffuse_autoregression_is_conditioned_on_its_first_rows(rng):
    y = rng.normal(size=20)
    model = linear_gaussian(autoregression(2, mean=False), y, initial="diffuse")
    expected = stats.norm.logpdf(y[2:], 0.7 * y[1:-1] + 0.6 * y[:-2], 2).sum()
    assert dz.log_likelihood(model, {"phi": [0.7, 0.6], "tau": 2}) == pytest.approx(expected)


def test_every_prior_draw_is_stationary_with_uniform_partials():
    model = linear_gaussian(autoregression(3), [1.0, 2.0])
    draws = graphs.draw([model["phi"]], 1000, 1)[0]
    assert max(np.abs(np.roots([1, *-phi])).max() for phi in draws) < 1
    partials = np.array([arma_pacf([1, *-phi], [1], 4)[1:] for phi in draws])
    assert min(stats.kstest(each, "uniform", (-1, 2)).pvalue for each in partials.T) > 0.001
    assert model.named_vars_to_dims["phi"] == ("lag",)


@pytest.mark.parametrize(
    ("prior", "weights"),
    [
        (dz.priors.stationary_coefficients(4, 1.5), [1.5] * 4),
        (dz.priors.correlations(4, 2), [3, 3, 2.5, 3, 2.5, 2]),
    ],
)
def test_the_density_is_that_of_the_partials_over_the_jacobian(prior, weights, rng):
    with pm.Model() as model:
        transform = model.rvs_to_transforms[model.register_rv(prior.owner.clone().out, "v")]
    z, point = pt.vector(shape=(len(weights),)), rng.normal(size=len(weights))
    x = transform.backward(z)
    outputs = [x, transform.forward(x), transform.log_jac_det(z), pm.logp(prior, x)]
    function = graphs.batched([z], outputs)
    _, back, log_slope, density = (each[0] for each in function(1, point[None]))
    slopes = finite_differences(lambda z: function(1, z[None])[0][0], point)
    np.testing.assert_allclose(back, point)
    assert log_slope == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-6)
    partials = np.tanh(point)
    expected = stats.beta.logpdf(partials, weights, weights, -1, 2) + np.log(1 - partials**2)
    assert density + log_slope == pytest.approx(expected.sum())


def test_correlations_have_the_marginals_of_lkj():
    draws = graphs.draw([dz.priors.correlations(3, 2)], 1000, 1)[0]
    assert min(stats.kstest(each, "beta", (2.5, 2.5, -1, 2)).pvalue for each in draws.T) > 0.001


@pytest.mark.parametrize(
    ("system", "options", "params"),
    [
        (local_trend, {"level": "lltrend"}, {"sigma": 2, "tau": 0.5, "tau_slope": 0.1}),
        (seasonal(2), {"level": "llevel", "seasonal": 2}, {"sigma": 2, "tau": 1, "tau_season": 3}),
        pytest.param(
            seasonal(4, trend=True),
            {"level": "lltrend", "seasonal": 4},
            {"sigma": 2, "tau": 0.5, "tau_slope": 0.1, "tau_season": 0.3},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_structural_systems_equal_statsmodels(system, options, params, rng):
    y = np.cumsum(rng.normal(size=120)) + 3 * np.sin(np.arange(120) * np.pi / 2)
    y[[1, 60]] = np.nan
    peer = UnobservedComponents(y, **options, use_exact_diffuse=True)
    # statsmodels keeps a 2 pi for each diffuse state.
    expected = peer.loglike(np.square([*params.values()])) + system.size * np.log(2 * np.pi) / 2
    assert dz.log_likelihood(linear_gaussian(system, y), params) == pytest.approx(expected, 1e-8)


@pytest.mark.slow
def test_vector_autoregression_equals_statsmodels(rng):
    phi = np.array([[[0.5, 0.2], [-0.3, 0.4]], [[0.1, -0.2], [0.05, 0.2]]])
    y = rng.normal(size=(80, 2)) + VAR["mean"]
    y[3, 0] = y[10] = np.nan
    root = np.linalg.cholesky([[1, 1.2], [1.2, 4]])[np.tril_indices(2)]
    peer = VARMAX(y - VAR["mean"], order=(2, 0), trend="n", tolerance=0)
    model = linear_gaussian(vector_autoregression(2, 2), y)
    expected = peer.loglike(np.append(np.hstack(phi), root))
    assert dz.log_likelihood(model, VAR | {"phi": phi}) == pytest.approx(expected)
    assert model.named_vars_to_dims["phi"] == ("lag", "column", "lagged_column")


def test_units_and_origin_change_the_priors_and_nothing_else(rng):
    y, units, origin = rng.normal(size=(30, 2)), np.array([1e6, 1e-6]), np.array([5e7, -1e-3])
    plain, moved = (
        graphs.draw(linear_gaussian(vector_autoregression(2), each).free_RVs, 3, 1)
        for each in (y, y * units + origin)
    )
    phi, tau, rho, mean = plain
    expected = [phi * units[:, None] / units, tau * units, rho, mean * units + origin]
    for got, wanted in zip(moved, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-9)


def test_a_noise_that_is_left_out_is_absent():
    data = dz.simulate(local_trend, {"tau": 1}, n=5, random_seed=1)
    assert not data["slope"].any()
    np.testing.assert_array_equal(data["y"], data["level"])


@pytest.mark.slow
def test_the_posterior_of_the_coefficients_matches_quadrature():
    y = dz.simulate(autoregression(2), AR2, n=25, random_seed=2)["y"].values
    idata = fit(linear_gaussian(autoregression(2), y, priors={"tau": 2, "mean": 10}))

    def log_density(points):
        # In the partials, whose prior is flat, the likelihood is a product of three kinds of term.
        (r, s), x = points.T[:, :, None], y - 10
        first = stats.norm.logpdf(x[0], 0, 2 / np.sqrt((1 - r**2) * (1 - s**2)))
        second = stats.norm.logpdf(x[1], r * x[0], 2 / np.sqrt(1 - s**2))
        rest = stats.norm.logpdf(x[2:], r * (1 - s) * x[1:-1] + s * x[:-2], 2)
        return (first + second)[:, 0] + rest.sum(axis=1)

    edges = np.linspace(-1, 1, 301)
    phi = idata.posterior["phi"].values.reshape(-1, 2).T
    marginals = quadrature(log_density, [edges, edges])[1]
    for draws, weights in zip([phi[0] / (1 - phi[1]), phi[1]], marginals, strict=True):
        assert distance(draws, edges, weights) < 0.04


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linear_gaussian(autoregression(2), [1], priors={"phi": [0.7, 0.6]}), "stationary"),
        (lambda: dz.simulate(autoregression(2), AR2 | {"phi": [0.7, 0.6]}, n=3), "stationary"),
        (lambda: dz.simulate(autoregression(3), AR2, n=3), r"phi must have the shape \(3,\)"),
        (lambda: dz.simulate(local_trend, {"tau_slope": -1}, n=3), "standard deviation"),
        (lambda: linear_gaussian(local_trend, [1], priors={"tau_slope": -1}), "standard deviation"),
        (lambda: autoregression(0), "order must be a whole number"),
        (lambda: seasonal(365), "period=365 needs 366"),
        (lambda: vector_autoregression(1), "at least 2"),
        (lambda: dz.priors.correlations(2, 0), "above 0"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
