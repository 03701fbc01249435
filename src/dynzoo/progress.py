"""One progress bar for everything that takes a while."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

type Report = Callable[[float], None]


@contextmanager
def progress_bar(visible: bool) -> Iterator[Callable[[str], Report | None]]:
    """Yield a function that starts a named phase, and returns one that takes the share done."""
    if not visible:
        yield lambda _: None
        return
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=1.0)

        def announce(phase: str) -> Report:
            bar.update(task, description=phase, completed=0.0)
            return lambda share: bar.update(task, completed=min(share, 0.99))

        yield announce
        bar.update(task, completed=1.0)
