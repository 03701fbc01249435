from importlib import resources

import numpy as np
import pandas as pd
import pytest

import dynzoo as dz

# The first and last times, and the sum of each column, as in the packages that carried them.
FACTS = {
    "common_cold": (1, 21, [132, 412]),
    "fed_funds": (pd.Timestamp("1954-07-01"), pd.Timestamp("2010-10-01"), 1226.73),
    "hes1": (0, 240, 38.2),
    "lynx_hare": (1900, 1920, [715.7, 423]),
    "neuron_counts": (0, 2999, 3056),
    "nile": (1871, 1970, 91935),
    "nutria": (0, 119, 305.95),
    "santa_fe_laser": (0, 10092, 603880),
    "sunspots": (1700, 2008, 15373.4),
}


def test_names_lists_every_series():
    assert dz.datasets.names() == sorted(FACTS)


@pytest.mark.parametrize("name", FACTS)
def test_a_series_is_whole_and_credited(name):
    y = getattr(dz.datasets, name)()
    first, last, sums = FACTS[name]
    assert list(y.indexes["time"][[0, -1]]) == [first, last]
    np.testing.assert_allclose(y.sum("time", skipna=False), sums)
    assert all(y.attrs[key] for key in ("description", "source", "licence", "units"))
    assert f"{name}.csv" in (resources.files(dz.datasets) / "NOTICE.txt").read_text()


def test_the_hare_comes_before_the_lynx():
    first = dz.datasets.lynx_hare().sel(time=1900).to_series()
    assert list(first.items()) == [("hare", 30), ("lynx", 4)]
