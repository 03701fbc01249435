from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import dynzoo as dz
from dynzoo.models import berliner, linear_gaussian
from dynzoo.systems import ar1, quadratic
from zoo import at_values, fit

panel = partial(dz.models.panel, ar1, factory=linear_gaussian)
TABLE = pd.DataFrame(
    {"a/b": [1.0, 2.0, np.nan, 0.5, np.nan], "c": [np.nan, -1.0, 0.3, 0.1, 0.7]}, range(2001, 2006)
)


def test_the_likelihood_is_the_sum_over_series_of_unequal_length():
    params = {"phi": [0.2, 0.7], "tau": 1.3, "sigma": 0.4}
    expected = sum(
        dz.log_likelihood(linear_gaussian(ar1, y), params | {"phi": phi})
        for y, phi in (([1, 2, None, 0.5], 0.2), ([-1, 0.3, 0.1, 0.7], 0.7))
    )
    as_dict = {"a": [1, 2, None, 0.5], "c": np.array([-1, 0.3, 0.1, 0.7])}
    for y in (TABLE, as_dict, list(as_dict.values())):
        assert dz.log_likelihood(panel(y, separate=["phi"]), params) == pytest.approx(expected)


def test_states_and_forecasts_keep_each_series_own_times():
    model, idata = panel(TABLE), at_values({"phi": 0.5, "tau": 1, "sigma": 0.01}, 20)
    x = dz.smooth(model, idata, random_seed=1)["x"]
    assert x.dims == ("chain", "draw", "series", "time")
    np.testing.assert_allclose(x.mean(["chain", "draw"])[1, 1:], TABLE["c"].iloc[1:], atol=0.02)
    ahead = dz.forecast(model, idata, steps=1)["y"].count(["chain", "draw"]).to_pandas()
    assert ahead.to_dict("index") == {"a_b": {2005: 20, 2006: 0}, "c": {2005: 0, 2006: 20}}


def test_pooled_values_stay_in_the_range_of_their_prior():
    phi = pm.draw(panel(TABLE, pooled=["phi"])["phi"], 500, random_seed=1)
    assert np.abs(phi).max() < 1
    assert 0.5 < np.corrcoef(phi.T)[0, 1] < 0.99


@pytest.mark.slow
def test_arrays_can_be_pooled_or_separate():
    chain = dz.models.panel(
        dz.MarkovChain(2),
        TABLE,
        factory=dz.models.hidden_markov,
        separate=["mean"],
        pooled=["transition"],
    )
    means, transitions = pm.draw(
        [chain["mean"], chain["transition"]], 50, random_seed=1, mode="FAST_COMPILE"
    )
    assert (np.diff(means) > 0).all()
    assert transitions.shape == (50, 2, 2, 2)
    np.testing.assert_allclose(transitions.sum(axis=-1), 1)


def test_priors_from_a_partial_and_from_the_enclosing_model_are_kept():
    with pm.Model() as model:
        factory = partial(linear_gaussian, priors={"sigma": 0})
        dz.models.panel(ar1, TABLE, factory=factory, priors={"tau": pm.HalfNormal("mine")})
    assert [each.name for each in model.free_RVs] == ["mine", "phi"]


def test_a_vector_as_long_as_the_panel_is_not_split():
    system, truth = dz.systems.autoregression(2), {"phi": [0.4, -0.3], "tau": 1, "mean": [0, 50]}
    y = dz.simulate(system, truth, n=5000, series=2, random_seed=1)["y"]
    np.testing.assert_allclose(y.mean("time"), [0, 50], atol=0.1)
    np.testing.assert_allclose(xr.corr(y, y.shift(time=1), "time"), 0.4 / 1.3, atol=0.04)


def test_a_panel_prints_alike_each_time_that_it_is_built():
    """A stored fit or study is matched with its model by that text."""
    system = dz.systems.autoregression(1)
    models = [dz.models.panel(system, TABLE, factory=linear_gaussian) for _ in range(8)]
    assert len({model.str_repr() for model in models}) == 1


def test_each_series_has_its_own_first_state():
    y = [[0.1, 0.9], [0.5, 0.6, 0.3]]
    model = dz.models.panel(quadratic, y, factory=partial(berliner, method="direct"))
    assert {v.name: v.type.shape for v in model.free_RVs} == {"a": (), "sigma": (), "x": (2,)}


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ({"a": [1, 2], "b": [None, None]}, {}, "In the series 'b'"),
        ({"a": [1, 2]}, {}, "from 2 to"),
        ({"a": TABLE["c"], "b": TABLE["c"].iloc[::2]}, {}, "Reindex them to one step"),
        (TABLE, {"pooled": ["rho"]}, "pooled names"),
        (TABLE, {"pooled": ["phi"], "separate": ["phi"]}, "pooled names"),
    ],
)
def test_bad_panels_are_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        panel(y, **options)


@pytest.mark.slow
def test_twenty_partly_pooled_series_are_recovered(rng):
    phi = np.tanh(rng.normal(0.8, 0.3, 20))
    y = dz.simulate(ar1, {"phi": phi, "tau": 1, "sigma": 0.5}, n=150, series=20, random_seed=1)["y"]
    y = y.where(y["time"] < 50 + 5 * y["series"])
    posterior = fit(panel(y, pooled=["phi"]), chains=2).posterior
    mean, sd = posterior.mean(["chain", "draw"]), posterior.std(["chain", "draw"])
    for name, value in {
        "tau": 1,
        "sigma": 0.5,
        "phi_centre": np.tanh(0.8),
        "phi_spread": 0.6,
    }.items():
        assert abs(mean[name] - value) < 3 * sd[name]
    assert 0.6 < np.sqrt(np.mean(((mean["phi"] - phi) / sd["phi"]) ** 2)) < 1.5
