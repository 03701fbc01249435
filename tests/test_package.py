import doctest
import importlib
import pkgutil
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import dynzoo

ROOT = Path(__file__).parents[1]
MODULES = [each.name for each in pkgutil.walk_packages(dynzoo.__path__, "dynzoo.")]
WITH_EXAMPLES = [
    name for name in MODULES if ">>>" in Path(importlib.import_module(name).__file__).read_text()
]
PAGES = [
    path
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in path.read_text()
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_docstring_examples(name):
    result = doctest.testmod(importlib.import_module(name))
    assert result.attempted
    assert not result.failed


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_manual_runs(page, tmp_path):
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    (tmp_path / "page.py").write_text(code)
    result = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "ConvergenceWarning" not in result.stderr


def test_a_new_process_with_new_data_compiles_nothing():
    code = """
import sys, numba, dynzoo as dz
n = int(sys.argv[1])
with numba.core.event.install_recorder("numba:compile") as compiled:
    y = dz.simulate(dz.systems.local_level, {"tau": 1, "sigma": n}, n=n, random_seed=n)["y"]
    dz.fit(dz.models.linear_gaussian(dz.systems.local_level, y), progressbar=False)
    y = dz.simulate(dz.systems.quadratic, {"a": 1.8, "sigma": 0.1}, n=n, random_seed=n)["y"]
    dz.log_likelihood(dz.models.berliner(dz.systems.quadratic, y), {"a": 1.8, "sigma": 0.1})
print(len(compiled.buffer))
"""
    counts = [int(subprocess.check_output([sys.executable, "-c", code, n])) for n in ("50", "70")]
    assert counts[1] == 0


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("uv"), reason="builds with uv")
def test_the_wheel_holds_every_module_and_nothing_else(tmp_path):
    shutil.copytree(
        ROOT,
        tmp_path / "copy",
        symlinks=True,
        ignore=shutil.ignore_patterns(".venv", ".git", "build", "*.egg-info"),
    )
    subprocess.run(["uv", "build", "-q", "--wheel", "-o", tmp_path, tmp_path / "copy"], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    files = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    modules = {
        name[:-3].removesuffix("/__init__").replace("/", ".")
        for name in files
        if name.endswith(".py")
    }
    assert modules == {"dynzoo", *MODULES}
    assert {"dynzoo/reports/base.html", "dynzoo/__init__.pyi", "dynzoo/py.typed"} <= files
