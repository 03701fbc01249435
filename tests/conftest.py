import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SHARED = Path(__file__).parents[2] / "shared"


class Outside:
    """Published answers and their data. They cannot be shipped, so tests skip without them."""

    def reference(self, name):
        return json.loads((SHARED / "reference" / f"{name}.json").read_text())

    def series(self, name):
        (path,) = (SHARED / "data").glob(f"*/{name}")
        return pd.read_csv(path, index_col=0).squeeze("columns")


@pytest.fixture(scope="session")
def outside():
    if not (SHARED / "reference").is_dir():
        pytest.skip("the outside reference answers are not here")
    return Outside()


@pytest.fixture
def rng():
    return np.random.default_rng(20270103)
