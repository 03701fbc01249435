"""`dynzoo demo`: three concentration studies."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout

from dynzoo.cli.answers import Answer
from dynzoo.cli.folders import REPORT
from dynzoo.demo import SETTINGS, run_demo


def run(options: Namespace) -> Answer:
    options.out.mkdir(parents=True, exist_ok=True)
    with redirect_stdout(sys.stderr if options.json else options.stdout):
        run_demo(options.out)
    names = [*(f"{name}.nc" for name, *_ in SETTINGS), REPORT]
    return Answer({"files": [options.out / name for name in names]}, "")
