"""Run a study's jobs on an executor, and keep each result the moment that it arrives."""

import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, Executor, as_completed
from typing import Any, Protocol

import cloudpickle
import loky

from dynzoo.studies.store import Store
from dynzoo.studies.tally import tally
from dynzoo.studies.trial import Result

IDLE_SECONDS = 60  # for which workers stay, with their compiled code, for the next study
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class Job(Protocol):
    @property
    def cost(self) -> int: ...

    def run(self) -> Result: ...


type Keep = Callable[[str, Result], None]


def check_executor(executor: Any) -> None:
    """None, or what `concurrent.futures` calls an executor."""
    if executor is not None and not isinstance(executor, Executor):
        advice = " Pass client.get_executor(pure=False)." * hasattr(executor, "get_executor")
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, not {executor!r}.{advice}"
        )


def run_jobs(
    jobs: Mapping[str, Job], executor: Executor | None, store: Store | None, progressbar: bool
) -> dict[str, Result]:
    """A result for each job. Its name is that of its file in the store."""
    results = {name: found for name in jobs if store and (found := store.load(name))}
    # The longest go first, so that no core is left waiting on one at the end.
    waiting = sorted((name for name in jobs if name not in results), key=lambda k: -jobs[k].cost)
    with tally([jobs[name].cost for name in waiting], len(results), progressbar) as count:

        def keep(name: str, result: Result) -> None:
            results[name] = result
            if store and result.storable:
                store.save(name, result)
            count(jobs[name].cost, bool(result.problems))

        if executor is None:
            _run_here({name: jobs[name] for name in waiting}, keep)
        elif lost := _run_on(executor, {name: jobs[name] for name in waiting}, keep):
            remedy = (
                f"The finished ones are in {store.folder}: run the study again with a new executor."
                if store
                else "Pass store= to keep finished fits, or leave executor out to have workers "
                "replaced."
            )
            raise BrokenExecutor(
                f"The executor lost a worker or was shut down, with {len(lost)} of {len(jobs)} "
                f"fits to go. {remedy}"
            )
    return results


def run_packed(packed: bytes) -> Result:
    """What a worker runs. The job comes packed, since plain pickle refuses a lambda."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return cloudpickle.loads(packed).run()
        except Exception as error:
            return Result.of_error(error)


def _run_on(executor: Executor, jobs: Mapping[str, Job], keep: Keep) -> list[str]:
    """Returns the jobs that were lost because the executor broke, in their order."""
    futures, lost = {}, set(jobs)

    def collect(future: Any) -> None:
        name = futures.pop(future)
        if future.cancelled() or isinstance(error := future.exception(), BrokenExecutor):
            return
        keep(name, Result.of_error(error) if error else future.result())
        lost.remove(name)

    try:
        for name, job in jobs.items():
            try:
                futures[executor.submit(run_packed, cloudpickle.dumps(job))] = name
            except BrokenExecutor:
                break
        for future in as_completed(list(futures)):
            collect(future)
    except BaseException:
        for future in [each for each in futures if not each.cancel() and each.done()]:
            collect(future)
        raise
    return [name for name in jobs if name in lost]


def _run_here(jobs: Mapping[str, Job], keep: Keep) -> None:
    """Run in a process for each core. A death breaks the whole pool, which is then replaced."""
    workers, waiting = loky.cpu_count(), list(jobs)

    def attempt(names: list[str]) -> list[str]:
        pool = loky.get_reusable_executor(workers, timeout=IDLE_SECONDS, env=ONE_THREAD)
        try:
            return _run_on(pool, {name: jobs[name] for name in names}, keep)
        except BaseException:
            pool.shutdown(wait=False, kill_workers=True)
            raise

    while waiting and (lost := attempt(waiting)):
        # Jobs start in order, so the first were running. Alone, each shows if it was the cause.
        suspects, waiting = lost[:workers], lost[workers:]
        for name in suspects:
            if attempt([name]):
                keep(name, Result("its worker died twice, perhaps for memory", storable=False))
