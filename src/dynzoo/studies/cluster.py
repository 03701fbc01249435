"""Run studies on a Dask cluster."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

POLL_SECONDS = 0.2


@contextmanager
def connect(address: str, *, timeout: float = 30) -> Iterator[Executor]:
    """An executor that runs a study's fits on the workers of a Dask scheduler.

    Dask runs its workers' code on trust, so use only a scheduler of your own.

    Parameters
    ----------
    address
        The scheduler's, such as ``"tcp://127.0.0.1:8786"``, or the ``.json`` file that
        ``dask scheduler --scheduler-file`` writes.
    timeout
        The seconds to wait for the scheduler. Workers may join later.

    Raises
    ------
    ImportError
        If Dask is not installed.
    ConnectionError
        If no scheduler answers.

    Examples
    --------
    >>> from distributed import LocalCluster
    >>> from dynzoo.studies.cluster import connect
    >>> local = LocalCluster(1, host="127.0.0.1", dashboard_address=None, processes=False)
    >>> with local, connect(local.scheduler_address) as executor:
    ...     executor.submit(abs, -2).result()
    2
    """
    if not isinstance(address, str) or not address.strip():
        raise ValueError(
            f'address must name a scheduler, such as "tcp://127.0.0.1:8786", not {address!r}.'
        )
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("A scheduler needs Dask: pip install 'dynzoo[dask]'.") from error
    try:
        target = _address_in(address, timeout) if address.endswith(".json") else address
        client = Client(target, timeout=timeout, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {address}: {error}. Check the address, or start one "
            "with `dask scheduler`."
        ) from error
    with client:
        yield client.get_executor(pure=False)


def _address_in(file: str, timeout: float) -> str:
    """Dask would wait for this file for ever."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return json.loads(Path(file).read_text("utf-8"))["address"]
        except (OSError, ValueError, KeyError) as error:
            if time.monotonic() > deadline:
                raise OSError(f"the file holds no address after {timeout:g} s") from error
            time.sleep(POLL_SECONDS)
