"""`dynzoo list`: the names that the other commands take."""

import textwrap
from argparse import Namespace
from typing import Any

from dynzoo import datasets
from dynzoo.cli.answers import Answer
from dynzoo.cli.catalogue import BUILT_IN, usage
from dynzoo.cli.data import DATASET
from dynzoo.cli.expressions import DISTRIBUTIONS
from dynzoo.cli.options import SETTINGS
from dynzoo.filters.families import FAMILIES

WIDTH, INDENT = 100, 26


def run(_: Namespace) -> Answer:
    systems = {name: _described(name, each) for name, each in BUILT_IN.items()}
    series = {DATASET + k: getattr(datasets, k)().attrs["description"] for k in datasets.names()}
    lines = {
        name: each.get("usage")
        or f"{each['kind']} of {', '.join(each['states'])}; parameters {', '.join(each['params'])}"
        for name, each in systems.items()
    }
    sections = {
        "Systems (--system)": lines,
        "Settings (--setting)": SETTINGS,
        "Laws": {"--family": ", ".join(FAMILIES), "--prior": ", ".join(DISTRIBUTIONS)},
        "Data sets (in place of FILE)": series,
    }
    text = "\n\n".join(
        "\n".join([title, *(_line(*row) for row in rows.items())])
        for title, rows in sections.items()
    )
    data = {
        "systems": systems,
        "settings": SETTINGS,
        "families": list(FAMILIES),
        "distributions": DISTRIBUTIONS,
        "datasets": series,
    }
    return Answer(data, text)


def _described(name: str, system: Any) -> dict[str, Any]:
    if callable(system):
        return {"kind": "builder", "usage": usage(name, system)}
    return {"kind": type(system).__name__, "states": system.state_names, "params": [*system.params]}


def _line(name: str, text: str) -> str:
    return textwrap.fill(
        text, WIDTH, initial_indent=f"  {name}".ljust(INDENT), subsequent_indent=" " * INDENT
    )
