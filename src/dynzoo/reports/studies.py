"""Studies as a table for the terminal, and as one HTML page that needs no other file."""

from collections.abc import Mapping

import xarray as xr

from dynzoo import plots
from dynzoo.reports.page import embedded, render_page

HEADINGS = (
    "Setting",
    "Name",
    "Truth",
    "First sd",
    "Last sd",
    "Rate (90%)",
    "Covered",
)


def summary_rows(studies: Mapping[str, xr.Dataset]) -> list[tuple[str, ...]]:
    """A row under `HEADINGS` for each parameter. An sd is the median over the replicates."""
    rows: list[tuple[str, ...]] = []
    for title, study in studies.items():
        for i, name in enumerate(study["param"].values):
            each = study.sel(param=name)
            sd = each["sd"].median("replicate").values
            rate, low, high = (each[key].item() for key in ("rate", "rate_low", "rate_high"))
            rows.append(
                (
                    "" if i else title,
                    str(name),
                    f"{each['truth'].mean().item():.3g}",
                    f"{sd[0]:.2g}",
                    f"{sd[-1]:.2g}",
                    f"{rate:.2f} ({low:.2f} to {high:.2f})",
                    f"{each['coverage'].sum().item():.0f} of {each['coverage'].count().item()}",
                )
            )
    return rows


def convergence_note(studies: Mapping[str, xr.Dataset]) -> str:
    """One sentence on how many fits count."""
    total = sum(study["converged"].size for study in studies.values())
    failed = total - sum(int(study["converged"].sum()) for study in studies.values())
    if failed:
        return f"{failed} of {total} fits failed their convergence checks, and are left out."
    return f"All {total} fits passed their convergence checks."


def render(studies: Mapping[str, xr.Dataset]) -> str:
    """The page. Every text in it is escaped."""
    values = {
        "studies": studies,
        "headings": HEADINGS,
        "rows": summary_rows(studies),
        "note": convergence_note(studies),
        "rates": embedded(plots.concentration(studies)),
        "errors": embedded(plots.errors(studies)),
    }
    return render_page("studies.html", values)
