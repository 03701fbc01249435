"""Parquet and netCDF, whose columns have names and types already."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xarray as xr

from dynzoo.reading.table import Options, Table, check_size
from dynzoo.reading.words import names_time


def read_parquet(path: Path, options: Options) -> Table:
    """The columns of a Parquet file, with its index first if pandas stored one."""
    try:
        with path.open("rb") as file:
            source = pq.ParquetFile(file)
            rows = source.metadata.num_rows
            check_size(rows, rows * source.metadata.num_columns)
            frame = source.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"It cannot be opened as Parquet ({error}). Save it again.") from None
    columns = [_column(values, name) for name, values in frame.items()]
    if frame.index.name is None and frame.index.equals(pd.RangeIndex(rows)):
        return Table(columns)
    levels = [
        _column(frame.index.get_level_values(level), name or "index")
        for level, name in enumerate(frame.index.names)
    ]
    return Table(levels + columns, index=levels[0] if len(levels) == 1 else None)


def read_netcdf(path: Path, options: Options) -> Table:
    """The variables along the time dimension. One of two dimensions gives several columns."""
    try:
        data = xr.open_dataset(path)
    except (OSError, ValueError, IndexError) as error:
        raise ValueError(f"It cannot be opened as netCDF ({error}). Save it again.") from None
    with data:
        time = _time_dimension(data, options)
        found = {
            str(name): array.squeeze([d for d in array.dims if d != time and data.sizes[d] == 1])
            for name, array in data.data_vars.items()
            if time in array.dims and name != data[time].attrs.get("bounds")
        }
        found = {name: array for name, array in found.items() if array.ndim <= 2}
        if not found:
            raise ValueError(f"No variable has {time!r} and at most one other dimension.")
        check_size(data.sizes[time], sum(array.size for array in found.values()))
        index = _column(data[time].to_numpy(), time)
        columns, variables = {time: index}, {}
        # `y` goes first: a simulation's observed columns have the same names as its states.
        for name in sorted(found, key=lambda name: name != "y"):
            frame = pd.DataFrame(found[name].transpose(time, ...).to_pandas())
            labels = [name] if found[name].ndim == 1 else [str(label) for label in frame]
            variables[name] = [f"{name}.{each}" if each in columns else each for each in labels]
            for label, (_, values) in zip(variables[name], frame.items(), strict=True):
                columns[label] = _column(values, label)
    return Table(list(columns.values()), index=index, variables=variables)


def _time_dimension(data: xr.Dataset, options: Options) -> str:
    names = [str(name) for name in data.dims]
    if not names:
        raise ValueError("It has no variables outside its groups, so it is not a series.")
    for likely in (
        [name for name in names if name in (options.time or [])],
        [name for name in names if name == "time"],
        [name for name in names if data[name].dtype.kind == "M" or names_time(name)],
        names,
    ):
        if len(likely) == 1:
            return likely[0]
    raise ValueError(f"Its dimensions are {names}. Name the one of time with time=.")


def _column(values: object, name: object) -> pd.Series:
    """Floats, dates, durations or text, with the rows numbered from 1."""
    cells = pd.Series(values)
    cells = cells.set_axis(pd.RangeIndex(1, len(cells) + 1)).rename(str(name))
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object).infer_objects()
    if isinstance(cells.dtype, pd.PeriodDtype):
        return cells.dt.to_timestamp()
    if cells.dtype.kind in "Mm" or (cells.dtype.kind in "iu" and not cells.hasnans):
        return cells
    if cells.dtype.kind in "biuf" or pd.api.types.infer_dtype(cells) == "decimal":
        return cells.astype(float)
    return cells.astype("str")
