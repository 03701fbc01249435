"""The `dynzoo` command."""

import argparse
import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="dynzoo", description="Bayesian inference in dynamical systems."
    )
    parser.add_argument("--version", action="version", version=version("dynzoo"))
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "compare how fast the posterior concentrates under three noise settings"
    demo = commands.add_parser("demo", help=summary, description=summary)
    demo.add_argument(
        "--out",
        type=Path,
        default=Path("dynzoo-demo"),
        metavar="DIR",
        help="where to write report.html and the netCDF files (default: %(default)s)",
    )
    folder = parser.parse_args(arguments).out
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        demo.error(f"cannot write to the folder {folder}: {error.strerror}")
    try:
        from dynzoo.demo import run_demo  # late, so that --help and errors come at once

        run_demo(folder)
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
