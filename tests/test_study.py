import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import dynzoo as dz
from dynzoo.cli import main
from dynzoo.demo import run_demo
from dynzoo.reports import studies as report
from dynzoo.studies import trial
from dynzoo.studies.rates import estimate_rate

QUIET = {"random_seed": 1, "progressbar": False}


@pytest.fixture
def here():
    with ThreadPoolExecutor(1) as executor:
        yield executor


def level_study(**options):
    return dz.concentration(
        dz.models.linear_gaussian, dz.systems.local_level, {"tau": 1, "sigma": 2}, **QUIET | options
    )


def test_a_regular_model_has_rate_one_half(here):
    study = level_study(sizes=[4000, 250, 1000], replicates=10, executor=here)
    assert study["sd"].dims == ("n", "replicate", "param")
    assert list(study["n"]) == [250, 1000, 4000]
    np.testing.assert_allclose(study["rate"], 0.5, atol=0.06)
    assert (study["rate_low"] < study["rate"]).all()
    assert study["coverage"].mean() > 0.75
    np.testing.assert_allclose(study["width"] / study["sd"], 3.29, rtol=0.08)
    np.testing.assert_allclose(
        study["mean"] - study["error"], np.broadcast_to([1, 2], study["sd"].shape)
    )


def test_rate_intervals_cover_as_often_as_they_say(rng):
    sizes, covered = np.array([30, 100, 300, 1000]), []
    for _ in range(400):
        wander = np.cumsum(rng.normal(0, 0.3, (4, 5)), axis=0)  # nested prefixes err together
        _, low, high = estimate_rate(sizes, sizes[:, None] ** -1.5 * np.exp(wander), 0.9)
        covered.append(low < 1.5 < high)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.045)


def test_default_priors_are_the_same_at_every_size(here, monkeypatch):
    printed = []

    def recorded(model, **options):
        printed.append(model.str_repr())
        return dz.fit(model, **options)

    monkeypatch.setattr(trial, "fit", recorded)
    level_study(sizes=[100, 1000], replicates=1, executor=here)
    assert len(printed) == 2
    assert printed[0] == printed[1]


def test_a_failed_fit_is_marked_and_never_counted(here, monkeypatch):
    def spoiled(model, **options):
        idata = dz.fit(model, **options)
        if len(model.coords["time"]) == 500:
            idata.attrs["problems"] = "spoiled"
            idata.posterior["tau"] = 1000 * idata.posterior["tau"]
        return idata

    monkeypatch.setattr(trial, "fit", spoiled)
    study = level_study(sizes=[500, 1000, 4000], replicates=2, executor=here)
    assert study["converged"].values.tolist() == [[False] * 2, [True] * 2, [True] * 2]
    assert study[["sd", "coverage"]].sel(n=500).to_dataarray().isnull().all()
    slopes = np.log(study["sd"].sel(n=1000) / study["sd"].sel(n=4000)) / np.log(4)
    np.testing.assert_allclose(study["rate"], slopes.mean("replicate"))
    assert "2 of 6 fits failed" in report.convergence_note({"": study})


@pytest.mark.slow
def test_spawned_workers_with_empty_caches_agree_with_this_process(here, monkeypatch, tmp_path):
    system = dz.Map(
        lambda z, c: c * z * (1 - z * z),
        states={"z": pm.Uniform.dist(0, 1)},
        params={"c": pm.Uniform.dist(2, 2.59)},
    )

    def study(executor):
        truth = {"c": 2.5, "sigma": 0.03}
        return dz.concentration(
            dz.models.berliner,
            system,
            truth,
            sizes=[20, 60],
            replicates=2,
            executor=executor,
            **QUIET,
        )

    expected = study(here)
    monkeypatch.setenv("PYTENSOR_FLAGS", f"base_compiledir={tmp_path}")
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        xr.testing.assert_identical(study(pool), expected)
    assert len(list(tmp_path.glob("numba/*entry*.nbc"))) == 1  # the kernel was compiled once


def test_the_demo_writes_studies_and_a_page_that_needs_nothing_else(tmp_path, capsys):
    run_demo(tmp_path, sizes=[20, 60], replicates=2)
    assert "All 12 fits passed" in capsys.readouterr().out
    studies = {path.stem: xr.load_dataset(path) for path in tmp_path.glob("*.nc")}
    assert sorted(studies) == ["berliner", "linear_gaussian", "meyer_christensen"]
    assert all(study.attrs["format_version"] == 1 for study in studies.values())
    page = (tmp_path / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 2
    assert "<script>" not in report.render({"<script>$": studies["berliner"]})


def test_the_command_refuses_a_folder_that_it_cannot_write(tmp_path, capsys):
    (tmp_path / "file").touch()
    with pytest.raises(SystemExit):
        main(["demo", "--out", str(tmp_path / "file")])
    assert "cannot write" in capsys.readouterr().err
