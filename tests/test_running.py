"""Executors, stores, and processes that die."""

import multiprocessing
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pymc as pm
import pytest
import xarray as xr

import dynzoo as dz
from dynzoo.studies import tally, trial
from dynzoo.studies.cluster import connect

SPAWN = multiprocessing.get_context("spawn")
FITS = 6


def study(executor, factory=dz.models.linear_gaussian, memory=0.8, **options):
    system = dz.Linear(
        lambda q: {"transition": memory, "observation": 1, "state_cov": q, "observation_cov": 2},
        params={"q": pm.Gamma.dist(3, 1)},
        initial="stationary",
    )
    usual = {"truth": {"q": 3}, "sizes": [30, 100, 300], "replicates": 2, "draws": 300}
    usual |= {"random_seed": 1, "progressbar": False}
    return dz.concentration(factory, system, executor=executor, **usual | options)


def deadly(marker=None):
    """A factory that kills its worker at 100 rows: once if there is a marker, else every time."""
    driver = os.getpid()

    def factory(system, y, priors):
        if len(y) == 100 and os.getpid() != driver and not (marker and marker.exists()):
            if marker:
                marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return dz.models.linear_gaussian(system, y, priors=priors)

    return factory


@pytest.fixture(scope="module")
def here():
    with ThreadPoolExecutor(1) as executor:
        yield executor


@pytest.fixture(scope="module")
def expected(here):
    result = study(here)
    assert result["converged"].all()
    return result


@pytest.fixture
def fitted(monkeypatch):
    """The length of each series that this process fits."""
    lengths = []

    def counted(model, **options):
        lengths.append(len(model.coords["time"]))
        return dz.fit(model, **options)

    monkeypatch.setattr(trial, "fit", counted)
    return lengths


def test_a_process_pool_that_loses_a_worker_keeps_its_fits(here, expected, fitted, tmp_path):
    with ProcessPoolExecutor(1, SPAWN) as pool, pytest.raises(BrokenExecutor, match="4 of 6"):
        study(pool, deadly(), store=tmp_path)
    xr.testing.assert_identical(study(here, store=tmp_path), expected)
    assert fitted == [100, 100, 30, 30]


@pytest.mark.slow
def test_the_default_pool_replaces_a_killed_worker(expected, tmp_path):
    xr.testing.assert_identical(study(None, deadly(tmp_path / "killed")), expected)
    assert (tmp_path / "killed").exists()


@pytest.mark.slow
def test_a_fit_that_always_kills_its_worker_fails_alone(expected):
    result = study(None, deadly(), replicates=1)
    assert result["converged"].values.ravel().tolist() == [True, False, True]
    assert "worker died" in result["problems"].sel(n=100).item()
    kept = {"n": [30, 300], "replicate": [0]}
    xr.testing.assert_equal(result["mean"].sel(kept), expected["mean"].sel(kept))


@pytest.mark.slow
def test_dask_gives_the_same_numbers_though_a_worker_is_killed(expected, tmp_path):
    from distributed import LocalCluster

    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health checks need a port
    )
    with cluster, connect(cluster.scheduler_address) as executor:
        xr.testing.assert_identical(study(executor, deadly(tmp_path / "killed")), expected)
    assert (tmp_path / "killed").exists()


@pytest.mark.slow
def test_a_killed_driver_resumes(here, expected, fitted, tmp_path):
    code = """
import sys, time, dynzoo as dz, test_running as t

def stalls(system, y, priors):
    time.sleep(120 * (len(y) == 30))
    return dz.models.linear_gaussian(system, y, priors=priors)

t.study(t.ThreadPoolExecutor(1), stalls, store=sys.argv[1])
"""
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], cwd=Path(__file__).parent) as run:
        deadline = time.monotonic() + 100
        while len(list(tmp_path.glob("s*.nc"))) < 4 and time.monotonic() < deadline:
            assert run.poll() is None
            time.sleep(0.05)
        run.kill()
    xr.testing.assert_identical(study(here, store=tmp_path), expected)
    assert fitted == [30, 30]


def test_a_store_refits_only_what_is_new_damaged_or_ended_in_an_error(
    here, expected, fitted, tmp_path
):
    def unlucky(system, y, priors):
        if len(y) == 30:
            raise MemoryError("not today")
        return dz.models.linear_gaussian(system, y, priors=priors)

    first = study(here, unlucky, replicates=1, store=tmp_path)
    assert first["problems"].values.ravel().tolist() == ["MemoryError: not today", "", ""]
    (tmp_path / "s0-n100-r0.nc").write_bytes(b"half a file")
    fitted.clear()
    xr.testing.assert_identical(study(here, store=tmp_path, random_seed=None), expected)
    assert fitted == [300, 100, 100, 30, 30]
    assert len(list(tmp_path.iterdir())) == 1 + FITS


@pytest.fixture(scope="module")
def stored(here, tmp_path_factory):
    options = {"sizes": [30], "replicates": 1, "store": tmp_path_factory.mktemp("store")}
    study(here, **options)
    return options


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"random_seed": 2}, "seed"),
        ({"draws": 301}, "draws"),
        ({"sizes": [30, 60]}, "sizes"),
        ({"truth": {"q": 2}}, "truth"),
        ({"memory": 0.7}, "model_graph"),
        ({"priors": {"q": pm.Gamma.dist(3.0001, 1)}}, "model_graph"),
        ({"rounding": 0.5}, "data"),
    ],
)
def test_the_store_of_another_study_is_refused(here, stored, change, named):
    with pytest.raises(ValueError, match=f"different study.*{named}"):
        study(here, **stored | change)


def test_a_folder_of_other_files_is_no_store(here, tmp_path):
    (tmp_path / "thesis.tex").touch()
    for store in (tmp_path, tmp_path / "thesis.tex"):
        with pytest.raises(ValueError, match="not the store of a study"):
            study(here, store=store)


def test_what_a_worker_sends_back_does_not_grow_with_the_draws():
    sizes = []

    class Weighing(ThreadPoolExecutor):
        def submit(self, *call):
            future = super().submit(*call)
            sizes.append(len(pickle.dumps(future.result())))
            return future

    with Weighing(1) as executor:
        for draws in (500, 5000):
            study(executor, sizes=[30], replicates=1, draws=draws)
    assert sizes[0] == sizes[1]


def test_a_log_shows_progress_and_the_time_left(here, monkeypatch, capsys):
    monkeypatch.setattr(tally, "LOG_SECONDS", 0)
    study(here, replicates=1, progressbar=True)
    assert "1 of 3 fits, about 0:00:" in capsys.readouterr().err


def test_a_scheduler_that_is_not_there_is_a_clear_error(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{silent.getsockname()[1]}", f"{tmp_path}/absent.json"):
            with pytest.raises(ConnectionError, match="No Dask"), connect(address, timeout=0.3):
                pass
