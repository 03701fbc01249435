"""Results on disk: plain netCDF that carries a format version."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

FORMAT_VERSION = 1


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` only if all goes well."""
    target = Path(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent} to write {target.name} to.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".dynzoo-") as folder:
        yield Path(folder, target.name)
        with Path(folder, target.name).open("r+b") as file:
            os.fsync(file.fileno())
        os.replace(Path(folder, target.name), target)


def save(result: xr.DataTree | xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write a fit, a study or a forecast as netCDF. An interruption leaves any old file whole.

    The file opens with plain xarray or ArviZ, and with `load` in every later release.
    """
    stamped = result.copy()
    stamped.attrs = {"format_version": FORMAT_VERSION, **result.attrs}
    with replacing(path) as draft:
        stamped.to_netcdf(draft, engine="h5netcdf")


def load(path: str | os.PathLike[str]) -> xr.DataTree | xr.Dataset:
    """Read what `save` wrote: a DataTree for a fit, and a Dataset for anything else."""
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
    except FileNotFoundError:
        raise
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} is not a netCDF file, or is damaged: {error}") from error
    found = tree.attrs.get("format_version")
    if found is None:
        raise ValueError(f"{path} has no format version, so dynzoo did not write it.")
    if found > FORMAT_VERSION:
        raise ValueError(
            f"{path} has the format version {found}, but this release reads up to "
            f"{FORMAT_VERSION}. Upgrade dynzoo."
        )
    return tree if tree.children else tree.to_dataset()
