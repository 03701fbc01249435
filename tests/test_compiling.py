"""What is compiled once stays compiled, whatever else changes."""

import json
import subprocess
import sys

import numba
import pytensor
import pytensor.tensor as pt
from numba.core.codegen import JITCodeLibrary

from dynzoo.jit import _Unfinished
from dynzoo.systems.tracing import compile_scalars

# Prints what Numba compiled for a fit by NUTS and one by SMC, given the rows and a prior's bound.
SCRIPT = """
import json, sys, numba, pymc as pm, dynzoo as dz

def compiled(n, bound):
    with numba.core.event.install_recorder("numba:compile") as recorder:
        y = dz.simulate(dz.systems.local_level, {"tau": 1, "sigma": n}, n=n, random_seed=n)["y"]
        priors = {"tau": pm.HalfNormal.dist(bound)}
        fits = [dz.models.linear_gaussian(dz.systems.local_level, y, priors=priors)]
        y = dz.simulate(dz.systems.quadratic, {"a": 1.8, "sigma": 0.1}, n=n, random_seed=n)["y"]
        priors = {"a": pm.Uniform.dist(1.5, bound), "x": pm.Uniform.dist(-1, bound), "sigma": 0.1}
        fits.append(dz.models.berliner(dz.systems.quadratic, y, priors=priors))
        for model in fits:
            dz.fit(model, draws=100, chains=1, random_seed=1, progressbar=False)
    functions = [event.data["dispatcher"].py_func for _, event in recorder.buffer]
    return sorted({each.__module__ + "." + each.__name__ for each in functions if each.__module__})

print(json.dumps([compiled(*each) for each in json.loads(sys.argv[1])]))
"""


def compiled(*cases):
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, json.dumps(cases)]))


def test_no_kernel_compiles_twice(tmp_path):
    compiled((30, 2.0))
    # A constant that no earlier run has left in the cache.
    fresh = 1.99 + 1e-12 * (hash(tmp_path) % 10**9)
    new_process, new_data, new_constants = compiled((30, 2.0), (45, 2.0), (30, fresh))
    assert new_process == new_data == []
    # The model's own graph holds its constants, which shows that compiling would be seen.
    assert new_constants
    assert not [name for name in new_constants if name.startswith("dynzoo.filters")]
    assert "dynzoo.jit.entry" not in new_constants


def test_the_compiler_may_not_reorder_a_systems_arithmetic():
    """The order that it chose would depend on what the cache held, and so would a seed's draws."""
    z, c = pt.dscalars("z", "c")
    traced = compile_scalars([[z], [c]], [c * z * (1 - z * z)]).function
    caller = numba.njit(lambda z, c: traced((z,), (c,))[0])
    assert caller(0.5, 2.5) == 0.9375
    (code,) = caller.inspect_llvm().values()
    assert "fmul" in code
    assert "reassoc" not in code


def test_systems_keep_apart_when_pytensor_caches_nothing():
    z = pt.dscalar("z")
    with pytensor.config.change_flags(numba__cache=False):
        square, cube = (compile_scalars([[z]], [each]) for each in (z * z, z * z * z))
    assert square.key != cube.key


def test_what_is_overridden_in_numba_still_exists():
    """A renamed method would silently bring back the slow compilation."""
    overridden = {name for name in vars(_Unfinished) if not name.startswith("__")} - {"_abc_impl"}
    assert len(overridden) == 4
    assert overridden <= set(dir(JITCodeLibrary))
