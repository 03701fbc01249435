"""Time dynzoo beside its peers, each in a fresh process on one core, and print a Markdown table.

    uv run python benchmarks/run.py [GROUP ...]

The groups are named at the end of this file. It needs Linux, for pinning a process to a core.
"""

import json
import os
import subprocess
import sys
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import dynzoo as dz

HERE = Path(__file__).parent
SEEDS = (1, 2, 3)  # each gives other data, where the work is a fit of a map
MANY_SEEDS = range(1, 11)  # where a retry can make one fit two or three times as long as the next
OLDER_PYTHON = {"peer_particles.py": "3.12"}  # the last for the NumPy 1 that it needs
EXTRAS = [("jax", "standard"), ("numba", "convergent")]


@cache
def interpreter(script):
    """A peer with a list of requirements gets an environment of its own, which is kept."""
    requirements = (HERE / script).with_suffix(".txt")
    if not requirements.exists():
        return sys.executable
    home = HERE / ".peers" / requirements.stem
    python = OLDER_PYTHON.get(script, sys.executable)
    uv = partial(subprocess.run, check=True)
    uv(["uv", "venv", "-q", "--allow-existing", "--python", python, home])
    uv(["uv", "pip", "install", "-q", "--compile-bytecode", "-p", home, "-r", requirements])
    return home / "bin" / "python"


def call(script, task, caches=None, **arguments):
    """`caches` is a folder to hold all compiled code, in place of the usual ones."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    if caches:
        environment |= {
            "PYTENSOR_FLAGS": f"base_compiledir={caches}/pytensor",
            "NUMBA_CACHE_DIR": f"{caches}/numba",
            "JAX_COMPILATION_CACHE_DIR": f"{caches}/jax",
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
    core = {min(os.sched_getaffinity(0))}
    finished = subprocess.run(
        [interpreter(script), HERE / script, task, json.dumps(arguments)],
        capture_output=True,
        text=True,
        env=environment,
        preexec_fn=lambda: os.sched_setaffinity(0, core),
    )
    if finished.returncode:
        sys.exit(finished.stderr)
    result = json.loads(finished.stdout.splitlines()[-1])
    print(script, task, result, file=sys.stderr)
    return result


def fits(script, task, seeds=SEEDS, **arguments):
    """Several runs pooled: mean seconds and ESS, the worst R-hat, and all divergences."""
    runs = [call(script, task, seed=seed, **arguments) for seed in seeds]
    seconds = np.mean([run["seconds"] - run.get("setup", 0) for run in runs])
    ess = np.mean([run["ess"] for run in runs])
    r_hat, divergences = max(run["r_hat"] for run in runs), sum(run["divergences"] for run in runs)
    text = f"{ess / seconds:,.0f} ESS/s" if ess / seconds > 20 else f"{ess / seconds:.1f} ESS/s"
    text += (
        f" ({ess:,.0f} in {seconds:.2f} s, R-hat {r_hat:.4g}"
        + f", {divergences} divergences" * bool(divergences)
        + ")"
    )
    sound = r_hat < 1.01 and not divergences
    return {"seconds": seconds, "ess": ess, "speed": ess / seconds, "sound": sound, "text": text}


def row(work, ours, peer, ratio, target, met):
    verdict = "met" if met else "**missed**"
    print(f"| {work} | {ours} | {peer} | {ratio} | {target} | {verdict} |", flush=True)


def race(work, ours, peer, ratio, target, sound=True):
    row(work, ours, peer, f"{ratio:.1f}x", f"{target}x", sound and ratio >= target)


def compare(work, ours, peer, name, target):
    """Only a fit with R-hat under 1.01 and no divergences can meet a target."""
    ratio = ours["speed"] / peer["speed"]
    race(work, ours["text"], f"{name}: {peer['text']}", ratio, target, ours["sound"])


def chaos():
    ours = {rows: fits("ours.py", "chaos", MANY_SEEDS, rows=rows) for rows in (15, 1000, 10_000)}
    peer = {rows: fits("peer_pymc.py", "chaos", MANY_SEEDS, rows=rows) for rows in (15, 100)}
    compare("Chaotic map, 15 rows", ours[15], peer[15], "`pm.sample_smc`", 2)
    share = ours[1000]["seconds"] / peer[100]["seconds"]
    row(
        "Chaotic map, 1,000 rows",
        ours[1000]["text"],
        f"`pm.sample_smc` on 100 rows, wrong: {peer[100]['text']}",
        f"{share:.2f} of its time",
        "ESS 500 in at most 2",
        share <= 2 and ours[1000]["ess"] >= 500 and ours[1000]["sound"],
    )
    growth = ours[10_000]["seconds"] / ours[1000]["seconds"]
    row(
        "Chaotic map, 10,000 rows",
        ours[10_000]["text"],
        "none",
        f"{growth:.1f} times the 1,000 rows",
        "at most 12",
        growth <= 12 and ours[10_000]["sound"],
    )


def gradient():
    for rows, states, target in ((100, 1, 5), (1000, 1, 10), (10_000, 1, 10), (1000, 4, 30)):
        size = {"rows": rows, "states": states}
        ours = call("ours.py", "gradient", **size)
        peers = {
            (b, f): call("peer_extras.py", "gradient", backend=b, filter_type=f, **size)
            for b, f in EXTRAS
        }
        # Only a peer that gets the same answer is a rival.
        peers = {
            key: peer
            for key, peer in peers.items()
            if np.isclose(peer["logp"], ours["logp"], rtol=1e-6)
            and np.allclose(peer["gradient"], ours["gradient"], rtol=1e-3, atol=1e-3)
        }
        name = min(peers, key=lambda key: peers[key]["microseconds"])
        mine, theirs = ours["microseconds"], peers[name]["microseconds"]
        model = "local level" if states == 1 else "4 states, 2 series"
        race(
            f"Kalman value and gradient, {model}, {rows:,} rows",
            f"{mine:.1f} µs",
            f"pymc-extras, {', '.join(name)}: {theirs:,.0f} µs",
            theirs / mine,
            target,
        )


def level_fit():
    peers = {
        (b, f): fits("peer_extras.py", "level_fit", rows=1000, backend=b, filter_type=f)
        for b, f in EXTRAS
    }
    name = max(peers, key=lambda key: peers[key]["speed"])
    compare(
        "Local level fit, 1,000 rows",
        fits("ours.py", "level_fit", rows=1000),
        peers[name],
        f"pymc-extras, {', '.join(name)}",
        10,
    )


def both_noises():
    for rows, target in ((100, 2), (1000, 10)):
        peer = fits("peer_pymc.py", "both_noises", rows=rows, draws=10_000)
        compare(
            f"Both noises, {rows:,} rows",
            fits("ours.py", "both_noises", rows=rows),
            peer,
            "latent states, nutpie",
            target,
        )


def particle_filter():
    size = {"rows": 1000, "count": 1000}
    ours, peer = (
        call(each, "particle_filter", **size) for each in ("ours.py", "peer_particles.py")
    )
    race(
        "Bootstrap filter, 1,000 particles and rows",
        f"{ours['nanoseconds']:.1f} ns a particle-step",
        f"particles: {peer['nanoseconds']:.0f} ns",
        peer["nanoseconds"] / ours["nanoseconds"],
        10,
    )


def predators():
    y = dz.datasets.lynx_hare().values.tolist()
    ours = fits("ours.py", "predators", MANY_SEEDS, y=y)
    for solver, name, target in (("diffrax", "diffrax", 2), ("rk4", "fixed-step RK4", 1)):
        peer = fits("peer_numpyro.py", "predators", MANY_SEEDS, y=y, solver=solver)
        compare("Lotka-Volterra", ours, peer, f"NumPyro, {name}", target)
    right = call("ours.py", "predator_seeds", y=y, seeds=20)["right"]
    row("Lotka-Volterra, seeds that find the mode", f"{right} of 20", "", "", "20", right == 20)


def lorenz():
    truth = {"prandtl": 10, "rho": 28, "beta": 8 / 3, "sigma": 1, "x": -8, "v": -3, "z": 32}
    y = dz.simulate(dz.systems.lorenz63, truth, times=0.05 * np.arange(161), random_seed=1)["y"]
    ours, peer = (
        fits(each, "lorenz", [1], y=y.values.tolist()) for each in ("ours.py", "peer_numpyro.py")
    )
    compare("Lorenz-63, 161 rows", ours, peer, "dynestyx, inflated EnKF", 20)


def starts(script, **arguments):
    """The Nile in a new process: with empty caches, and then the best of three with full ones."""
    y = dz.datasets.nile().values.tolist()
    with TemporaryDirectory() as caches:
        cold, *warm = [call(script, "nile", caches, y=y, **arguments) for _ in range(4)]
    return {"cold": cold["fitting"], "warm": min(each["process"] for each in warm)}


def start():
    ours = starts("ours.py")
    peers = {b: starts("peer_extras.py", backend=b, filter_type=f) for b, f in EXTRAS}
    mine, theirs = ours["cold"], peers["numba"]["cold"]
    peer = f"pymc-extras, numba: {theirs:.0f} s (jax: {peers['jax']['cold']:.1f} s)"
    race("First fit of a linear model, compiling included", f"{mine:.1f} s", peer, theirs / mine, 4)
    name = min(peers, key=lambda key: peers[key]["warm"])
    mine, theirs = ours["warm"], peers[name]["warm"]
    peer = f"pymc-extras, {name}: {theirs:.2f} s"
    race("From a new process to the Nile's fit", f"{mine:.2f} s", peer, theirs / mine, 2)


if __name__ == "__main__":
    every = chaos, gradient, level_fit, both_noises, particle_filter, predators, lorenz, start
    groups = {each.__name__: each for each in every}
    print("| Work | dynzoo | Fastest peer | Ratio | Target | |\n" + "|---" * 6 + "|")
    for name in sys.argv[1:] or groups:
        groups[name]()
