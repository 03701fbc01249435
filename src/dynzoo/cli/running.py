"""Run one command, and turn whatever happens into one answer and an exit code."""

import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from typing import Any

from dynzoo.cli import answers
from dynzoo.cli.answers import Answer, UnfinishedError, one_line
from dynzoo.cli.options import parse

RETRY_SECONDS = 0.05


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the `dynzoo` command, and return its exit code. A usage error exits, as in argparse.

    Parameters
    ----------
    arguments
        What follows ``dynzoo``. By default the program's own arguments.

    Examples
    --------
    >>> from dynzoo.cli import main
    >>> main("simulate --system quadratic --param a=2 --param x=0.25 --rows 2".split())
    time,y
    0,0.25
    1,0.875
    0
    """
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    is_json = "--json" in arguments
    try:
        options = parse(arguments)
    except ValueError as error:
        raise SystemExit(_fail(" ".join(str(error).split()), answers.REFUSED, is_json)) from None
    pressed, options.stdout = threading.Event(), sys.stdout
    try:
        # Whatever else is printed, as by a user's own system, must not mix with the answer.
        with _obeying_ctrl_c(pressed), redirect_stdout(sys.stderr), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            # A command has a module of its own, which is loaded only now.
            answer = import_module(f"dynzoo.cli.{options.module}").run(options)
        return _give(answer, is_json)
    except (KeyboardInterrupt, Exception) as error:
        if options.traceback:
            traceback.print_exc()
        # Compiled code may dress an interruption up as another error.
        if pressed.is_set() or isinstance(error, KeyboardInterrupt):
            notes = getattr(error, "__notes__", [])
            return _fail(" ".join(["Interrupted.", *notes]), answers.INTERRUPTED, is_json)
        if isinstance(error, ValueError | TypeError | OSError | ImportError):
            return _fail(one_line(error), answers.REFUSED, is_json)
        kind = "" if isinstance(error, UnfinishedError) else f"{type(error).__name__}: "
        return _fail(f"{kind}{one_line(error)} See --traceback.", answers.FAILED, is_json)


def _give(answer: Answer, is_json: bool) -> int:
    text = answers.as_json(answer.data) if is_json else answer.text
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "replace").decode(encoding), end="\n" * bool(text), flush=True)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return answer.code


def _fail(message: str, code: int, is_json: bool) -> int:
    print(f"dynzoo: {message}", file=sys.stderr)
    return _give(Answer({"error": message, "exit_code": code}, "", code), is_json)


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"dynzoo: warning: {one_line(message)}", file=sys.stderr)


@contextmanager
def _obeying_ctrl_c(pressed: threading.Event) -> Iterator[None]:
    """Note a Ctrl-C, and repeat one that lands in a compiler's callback, which would drop it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: Any) -> None:
        pressed.set()
        raise KeyboardInterrupt

    def repeat(dropped: Any) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            threading.Timer(RETRY_SECONDS, signal.raise_signal, [signal.SIGINT]).start()
        else:
            hook(dropped)

    handler, hook = signal.signal(signal.SIGINT, interrupt), sys.unraisablehook
    sys.unraisablehook = repeat
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        sys.unraisablehook = hook
