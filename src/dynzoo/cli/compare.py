"""`dynzoo compare`: rank stored fits of the same rows."""

import sys
from argparse import Namespace

from dynzoo.cli.answers import DONE, UNTRUSTED, Answer, with_flags
from dynzoo.cli.folders import folder_of
from dynzoo.cli.recipes import check_all_used, restore
from dynzoo.comparison import compare
from dynzoo.reports.trust import assess


def run(options: Namespace) -> Answer:
    folders = options.folders
    if not 2 <= len({folder_of(each).resolve() for each in folders}) == len(folders):
        raise ValueError("compare takes two or more folders, each once.")
    own_systems = iter(options.system)
    stored = {str(each): restore(each, own_systems) for each in folders}
    check_all_used(own_systems)
    result = compare(
        {name: (problem.model, idata) for name, (problem, idata) in stored.items()},
        start=options.start,
        random_seed=options.seed,
        progressbar=sys.stderr.isatty(),
    )
    # A ranking is only relative: the best of several models may be a bad one too.
    problem, idata = stored[best := result.table.index[0]]
    trust = assess(problem.model, idata, random_seed=problem.recipe.seed)
    notes = [with_flags(each) for each in result.notes]
    is_sound = trust.verdict != "untrusted" and not any(
        each.startswith("Do not trust") for each in notes
    )
    data = {
        "models": result.table.rename_axis("fit").reset_index().to_dict("records"),
        "best": best,
        "verdict_of_best": trust.verdict,
        "notes": notes,
        "seed": options.seed,
    }
    table = result.table.astype(float).T
    text = table.to_string(float_format=lambda x: f"{x:.2f}".removesuffix(".00"), na_rep="-")
    # Whether the lead means anything is for the notes to say.
    closing = f"The checks of {best}: {with_flags(repr(trust))}\nSeed {options.seed}."
    return Answer(data, "\n\n".join([text, *notes, closing]), DONE if is_sound else UNTRUSTED)
