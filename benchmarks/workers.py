"""Time a study on two workers against one, and weigh the driver as the draws grow.

    uv run python benchmarks/workers.py [speed] [memory] [--replicates 16]

It needs Linux and two idle cores. The exit status is 1 if a target is missed.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import dynzoo as dz
from dynzoo.studies.running import ONE_THREAD

SPAWN = multiprocessing.get_context("spawn")
SIZES = (300, 1000, 3000)
DRAWS = (1000, 10_000, 100_000)
LEAST_SPEEDUP = 1.7
MOST_GROWTH = 5  # MB; the draws of the largest study take 19


def study(pool, replicates, draws):
    result = dz.concentration(
        dz.models.linear_gaussian,
        dz.systems.local_level,
        {"tau": 1, "sigma": 2},
        sizes=SIZES,
        replicates=replicates,
        draws=draws,
        executor=pool,
        random_seed=1,
        progressbar=False,
    )
    assert result["converged"].all(), result["problems"].values


def seconds(workers, replicates):
    """For a whole study, with the driver's share, once the workers have loaded their code."""
    with ProcessPoolExecutor(workers, SPAWN) as pool:
        study(pool, 4, 1000)
        start = time.perf_counter()
        study(pool, replicates, 4000)
        return time.perf_counter() - start


def peak_megabytes(draws):
    """Of the process that drives a study, without its workers."""
    with ProcessPoolExecutor(2, SPAWN) as pool:
        study(pool, 2, draws)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def speed(replicates):
    one, two = seconds(1, replicates), seconds(2, replicates)
    print(f"| Workers | Seconds for {replicates * len(SIZES)} fits | Speed-up |\n|---|---|---|")
    print(f"| 1 | {one:.1f} | |\n| 2 | {two:.1f} | {one / two:.2f} |\n")
    return one / two >= LEAST_SPEEDUP


def memory():
    # A peak never falls, so each count has a new driver. The first fills the disk cache.
    peaks = []
    for draws in (DRAWS[0], *DRAWS):
        with ProcessPoolExecutor(1, SPAWN) as driver:
            peaks.append(driver.submit(peak_megabytes, draws).result())
    print("| Draws a chain | The driver's peak memory, MB |\n|---|---|")
    for draws, peak in zip(DRAWS, peaks[1:], strict=True):
        print(f"| {draws:,} | {peak:.0f} |")
    return max(peaks[2:]) - peaks[1] < MOST_GROWTH


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", choices=["speed", "memory"])
    parser.add_argument("--replicates", type=int, default=16, help="of the study that is timed")
    arguments = parser.parse_args()
    os.environ.update(ONE_THREAD)
    parts, met = arguments.parts or ["speed", "memory"], True
    # Memory goes first: a child starts with its parent's peak, which a study here would raise.
    if "memory" in parts:
        met &= memory()
        print()
    if "speed" in parts:
        met &= speed(arguments.replicates)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
