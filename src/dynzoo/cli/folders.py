"""Where results go. No earlier result is lost, and no stale file stays beside a new one."""

import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

FIT, STUDY, REPORT = "fit.nc", "study.nc", "report.html"
FORECAST, FORECAST_TABLE = "forecast.nc", "forecast.csv"
RESULTS = FIT, STUDY, REPORT, FORECAST, FORECAST_TABLE


def check_output(options: Namespace) -> None:
    """Refuse, before any work is done, a place that a command could not or must not write to."""
    out = getattr(options, "out", None)
    if options.command == "forecast" and options.folder.exists():
        _check_writable(folder_of(options.folder))
    if out is None:
        return
    if options.command == "simulate":
        if out.suffix not in (".csv", ".nc"):
            raise ValueError(f"--out must end in .csv or .nc, but is {out}.")
        folder, names = out.parent, [out.name]
    else:
        folder, names = out, [FIT, STUDY] if options.command == "demo" else list(RESULTS)
    _check_writable(folder)
    for taken in (folder / name for name in names if (folder / name).exists()):
        inputs = [getattr(options, name, None) for name in ("file", "future", "covariates")]
        is_input = any(each and Path(each).resolve() == taken.resolve() for each in inputs)
        if is_input or taken.is_dir() or options.command == "demo":
            raise ValueError(
                f"{taken} is in the way, and cannot be replaced. Choose another --out."
            )
        if not options.overwrite:
            raise ValueError(f"{taken} exists. Choose another --out, or pass --overwrite.")


def folder_of(fit: Path) -> Path:
    """A stored fit may be named by its folder or by its file."""
    return fit.parent if fit.name == FIT and fit.is_file() else fit


def store(options: Namespace, result: str, save: Callable[[Path], object]) -> Path:
    """Save a result, only then clear away an earlier one's other files, and return the folder."""
    folder = options.out
    folder.mkdir(parents=True, exist_ok=True)
    if not options.overwrite and any((folder / name).exists() for name in RESULTS):
        folder = Path(tempfile.mkdtemp(prefix="later-", dir=folder))
        warnings.warn(
            f"Another run has written to {options.out}. This one is in {folder}.", stacklevel=1
        )
    save(folder / result)
    if options.overwrite:
        for name in RESULTS:
            if name != result:
                (folder / name).unlink(missing_ok=True)
    return folder


def _check_writable(folder: Path) -> None:
    try:
        paths = folder.absolute(), *folder.absolute().parents
        nearest = next(each for each in paths if each.exists() or each.is_symlink())
        # A trial, with the same names, that leaves no folder behind if the input is then refused.
        with tempfile.TemporaryDirectory(dir=nearest, prefix=".dynzoo-") as trial:
            Path(
                trial, *(each.name for each in paths[: paths.index(nearest)] if each.name != "..")
            ).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot write to the folder {folder}: {error.strerror}.") from None
