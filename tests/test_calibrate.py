from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import dynzoo as dz
from dynzoo.arguments import check_known
from dynzoo.reports.studies import render
from dynzoo.studies import design, trial
from dynzoo.studies.measures import summarise

KALMAN, LEVEL, QUADRATIC = dz.models.linear_gaussian, dz.systems.local_level, dz.systems.quadratic
NOISES = {"tau": pm.LogNormal.dist(0, 0.4), "sigma": pm.LogNormal.dist(0.7, 0.4)}


def calibrate(factory=KALMAN, system=LEVEL, **options):
    usual = {"n": 60, "priors": NOISES, "draws": 300, "random_seed": 1, "progressbar": False}
    with ThreadPoolExecutor(1) as executor:
        return dz.calibrate(factory, system, executor=executor, **usual | options)


@pytest.fixture
def unfitted(monkeypatch):
    """The trials of a calibration, which are not run."""
    trials = []

    def record(self):
        trials.append(self)
        return trial.Result("")

    monkeypatch.setattr(trial.Trial, "run", record)
    return trials


@pytest.mark.slow
def test_a_right_likelihood_passes():
    result = calibrate(replicates=40, first_state=True, system=dz.systems.ar1)
    print(result.attrs["p_value"])
    assert result["rank"].dims == ("replicate", "param")
    assert list(result["param"]) == ["phi", "tau", "sigma", "x"]
    assert result.attrs["passed"]
    assert result["coverage_90"].mean() == pytest.approx(0.9, abs=0.08)
    titles = [axes.get_title() for axes in dz.plots.calibration(result).axes]
    assert titles[:4] == ["phi", "tau", "sigma", "x"]


def test_a_likelihood_that_is_wrong_on_purpose_is_caught():
    mistaken = dz.Linear(  # takes sigma for a variance
        lambda tau, sigma: {
            "transition": 1,
            "observation": 1,
            "state_cov": tau**2,
            "observation_cov": sigma,
        },
        params=NOISES,
        initial="diffuse",
    )
    result = calibrate(lambda _, y, priors: KALMAN(mistaken, y, priors=priors), replicates=20)
    print(result.attrs["p_value"])
    assert result["p_value"].sel(param="sigma") < 1e-4
    assert not result.attrs["passed"]
    assert "Calibration did not pass" in render(result)


@pytest.mark.slow
def test_a_series_without_noise_is_rounded_and_passes():
    result = calibrate(dz.models.noise_free, QUADRATIC, n=6, priors=None, replicates=20)
    print(result.attrs["p_value"])
    assert "rounding = 0.001" in result.attrs["model"]
    assert result.attrs["passed"]


def test_ranks_are_uniform_among_draws_that_repeat_and_tie(rng):
    def rank():
        values = np.repeat(rng.poisson(2, (2, 10)), 10, axis=1).astype(float)
        return summarise(values, rng.poisson(2), rng)["rank"]

    assert stats.kstest([rank() for _ in range(400)], "uniform").pvalue > 0.01


def test_failed_fits_are_recorded_and_not_counted(monkeypatch):
    calls = iter(range(6))

    def flaky(model, **options):
        if (call := next(calls)) == 1:
            raise RuntimeError("out of luck")
        idata = dz.fit(model, **options)
        idata.attrs["problems"] = "spoiled" * (call == 4)
        return idata

    monkeypatch.setattr(trial, "fit", flaky)
    result = calibrate(replicates=6)
    assert list(result["problems"][[1, 4]]) == ["RuntimeError: out of luck", "spoiled"]
    assert list(result["rank"].count("replicate")) == [4, 4]
    assert (result.attrs["failed"], result.attrs["passed"]) == (2, 0)


def test_truths_follow_the_priors_even_where_the_model_hides_them(unfitted):
    priors = {"a": pm.Uniform.dist(1, 1.5), "x": pm.Uniform.dist(0.2, 0.3), "sigma": 1e-4}
    calibrate(dz.models.berliner, QUADRATIC, n=5, priors=priors, replicates=60)
    a, x = np.transpose([(each.truth["a"], each.truth["x"]) for each in unfitted])
    y = np.array([each.y for each in unfitted])
    assert stats.kstest(a, stats.uniform(1, 0.5).cdf).pvalue > 0.01
    assert stats.kstest(x, stats.uniform(0.2, 0.1).cdf).pvalue > 0.01
    assert np.std(y[:, 1] - (1 - a * x**2)) == pytest.approx(1e-4, rel=0.3)


def test_an_escape_draws_the_parameters_again(unfitted):
    priors = {"a": pm.Uniform.dist(1.5, 2.5), "sigma": 0.1}
    result = calibrate(dz.models.berliner, QUADRATIC, priors=priors, replicates=20)
    assert result["escapes"].sum() > 5
    assert max(each.truth["a"] for each in unfitted) < 2.02


def test_a_chain_is_simulated_with_the_arrays_that_were_drawn(unfitted):
    priors = {"mean": pm.Normal.dist(0, 3), "sigma": 1e-6}
    calibrate(dz.models.hidden_markov, dz.MarkovChain(2), priors=priors, replicates=3)
    for each in unfitted:
        assert each.truth["transition"].shape == (2, 2)
        assert abs(each.y.values[:, None] - each.truth["mean"]).min(axis=1).max() < 1e-4


def test_an_autoregression_is_simulated_with_coefficients_from_its_own_prior(unfitted):
    system = dz.systems.autoregression(2, mean=False)
    calibrate(system=system, n=5, priors={"tau": 1}, replicates=40)
    first, second = np.transpose([each.truth["phi"] for each in unfitted])
    for partials in (first / (1 - second), second):
        assert stats.kstest(partials, stats.uniform(-1, 2).cdf).pvalue > 0.01


def test_a_change_is_simulated_with_the_value_that_was_drawn(unfitted):
    factory = partial(dz.models.change_point, changes=["tau"])
    priors = {"phi": 0, "tau": 1e-6, "tau_after": pm.Uniform.dist(5, 6), "sigma": 1e-6}
    calibrate(factory, dz.systems.ar1, priors=priors, replicates=3)
    for each in unfitted:
        assert abs(each.y[0]) < 1e-4 < abs(each.y[-1])


def test_options_reach_the_simulator_and_the_factory(unfitted, monkeypatch):
    """With a kind of system that a study knows nothing of, and a hyperparameter."""
    seen = []

    def simulate(system, params, *, random_seed, times, series, **options):
        check_known(params, "params", ["level", "jump"])
        seen.append(options)
        level = np.broadcast_to(params["level"] + params.get("jump", 0), series)
        return xr.Dataset({"y": (("series", "time"), np.outer(level, times))}, {"time": times})

    def factory(system, y, priors, family, noise, covariates, width):
        with pm.Model(coords={"series": range(y.sizes["series"])}) as model:
            level = pm.Normal("level", pm.Normal("centre"), width, dims="series")
            pm.Normal("y", (level + pm.Normal("jump"))[:, None], observed=y.values)
        return model

    monkeypatch.setattr(design, "simulate", simulate)
    options = {"family": "student_t", "noise": "uniform", "covariates": {"u": [1, 2]}}
    monkeypatch.setattr("dynzoo.studies.truths.FAMILY_PRIORS", {})
    system = SimpleNamespace(params={"level": pm.Normal.dist()})
    calibrate(
        partial(factory, width=2), system, n=None, times=[1.0, 3.0], priors=None,
        simulation={"series": 3}, replicates=2, **options,
    )  # fmt: skip
    assert seen[-1].keys() == options.keys()
    for each in unfitted:
        assert "centre" in each.truth
        np.testing.assert_allclose(each.y.sel(time=1), each.truth["level"] + each.truth["jump"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"tau": 1}}, r"\['sigma'\] depend on the data"),
        (
            {
                "factory": lambda s, y, priors: KALMAN(
                    s, y, priors={"tau": pm.Exponential.dist(y.std().item()), "sigma": 1}
                )
            },
            r"\['tau'\] depend on the data",
        ),
        ({"priors": {"tau": pm.HalfFlat.dist(), "sigma": 1}}, "cannot be drawn from"),
        ({"priors": {"tau": 1, "sigma": 1}}, "no free parameter"),
        ({"n": None}, "Give either n"),
        ({"replicates": 0}, "replicates must be"),
        ({"rounding": -1}, "rounding must be above 0"),
    ],
)
def test_bad_input_is_refused_before_any_fit(unfitted, options, message):
    with pytest.raises(ValueError, match=message):
        calibrate(**options)
    assert not unfitted
