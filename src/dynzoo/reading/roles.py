"""Which columns of a table hold the times, and which hold the values."""

import numpy as np
import pandas as pd

from dynzoo.reading.cycles import (
    KEEP_ORDER,
    as_seasons,
    is_seasons,
    packed_clock,
    past_midnight,
    restart_line,
)
from dynzoo.reading.dates import as_dates, as_durations
from dynzoo.reading.numbers import as_numbers
from dynzoo.reading.table import Options, Table, cell_at, is_text, sample_of
from dynzoo.reading.words import (
    CALENDAR,
    COUNTER_NAMES,
    DATE_NAMES,
    is_date,
    is_number,
    names_time,
    plain,
    stem,
)
from dynzoo.timeline import YEARS, packed_periods, period_starts

FEWEST_NUMBERS = 0.2  # with this share of numbers, a column's words are slips and not labels
EVEN_SHARE = 0.8  # with this share of equal steps, a column of any name counts the time
SERIAL_DAYS = 10_000, 80_000  # the years 1927 to 2119 as spreadsheets count; no year is so large
SERIAL_ORIGIN = pd.Timestamp("1899-12-30")
DOTTED_MONTH = r"(?:0[1-9]|1[0-2])\.(?:19|20)\d\d"
CYCLES = {"quarter": 4, "month": 12, "week": 53, "day": 366, "hour": 24, "minute": 60}
TIME_REMEDY = "Name the column of times with time=, or pass time=False if there is none."


def time_columns(table: Table, options: Options) -> list[pd.Series]:
    """The column of times, or the several that hold its parts, or none."""
    if options.time is not None:
        return [_named(table, name) for name in options.time]
    if table.variables and table.index is not None:
        return [table.index]
    chosen = [_named(table, name) for name in options.columns or []]
    free = [cells for cells in table.columns if not _among(cells, chosen) and cells.count()]
    if len(free) < 2 and not chosen:  # a lone column holds values, unless it is plainly times
        return [
            cells
            for cells in free
            if names_time(cells.name) and _counts_time(cells, table, options)
        ]
    if dated := [cells for cells in free if _is_dated(cells)]:
        days = [cells for cells in dated if not _is_clock(cells)] or dated
        day = next((cells for cells in days if names_time(cells.name)), days[0])
        clocks = [cells for cells in dated if _is_clock(cells) and cells is not day]
        if day.iloc[:100].dropna().is_unique:
            return [day]
        return [day, *(clocks[:1] or _parts(free, "hour", "minute"))]
    if parts := _calendar(free):
        return parts
    if named := [cells for cells in free if names_time(cells.name)]:
        return [next((cells for cells in named if cells.dropna().is_unique), named[0])]
    if table.index is not None and _among(table.index, free) and _is_numeric(table.index):
        rest = [cells for cells in free if cells is not table.index]
        if len(rest) + len(chosen) > 1 and rest and _counts_time(rest[0], table, options):
            return rest[:1]
        return [table.index]
    numeric = [cells for cells in table.columns if _is_numeric(cells)]
    if len(numeric) > 1 and _among(numeric[0], free):
        if _counts_time(numeric[0], table, options):
            return numeric[:1]
        _refuse_if_sorted(as_numbers(numeric[0], table, options).dropna())
    return []


def value_columns(table: Table, options: Options, times: list[pd.Series]) -> list[pd.Series]:
    """The columns asked for, or else all that hold numbers and do not count the rows."""
    if not options.columns and "y" in table.variables:
        return [_named(table, label) for label in table.variables["y"]]
    if options.columns:
        known = [cells.name for cells in table.columns]
        return [
            _named(table, label)
            for name in options.columns
            for label in ([name] if name in known else table.variables.get(name, [name]))
        ]
    numeric = [
        cells
        for cells in table.columns
        if not _among(cells, times) and cells is not table.index and _is_numeric(cells)
    ]
    measured = [cells for cells in numeric if not (times and _numbers_rows(cells))]
    if times and any(map(_part, measured)):
        known_times = np.logical_and.reduce([cells.notna() for cells in times])
        dates = times_from([cells[known_times] for cells in times], table, options)
        measured = [cells for cells in measured if not _repeats_dates(cells, dates)]
    if not numeric:
        raise ValueError(
            f"No column holds numbers, apart from any times. The columns are {_listed(table)}."
        )
    return [_named(table, str(cells.name)) for cells in measured or numeric]


def times_from(columns: list[pd.Series], table: Table, options: Options) -> pd.Series:
    """Numbers, dates or durations, from one column or from the parts of a date."""
    first, *rest = columns
    if rest and _part(first) == "year":
        return _from_calendar(columns, table, options)
    times = _converted(first, table, options)
    if times.dtype.kind == "m" and not rest:
        return past_midnight(times, first)
    for cells in rest:
        if times.dtype.kind != "M" or not (_is_clock(cells) or _part(cells) in ("hour", "minute")):
            raise ValueError(
                f"The columns {[each.name for each in columns]} do not make one time. Give time= "
                "a date and a time of day, or a year, a month and a day."
            )
        if _is_clock(cells):
            times = times + (as_durations(cells) if is_text(cells) else cells)
        else:
            times = times + pd.to_timedelta(as_numbers(cells, table, options), unit=_part(cells))
    return times


def refuse_restart(times: pd.Series, columns: list[pd.Series], is_named: bool) -> None:
    """Sorting times that start again would put the end of the series before its beginning."""
    first, *rest = columns
    is_cyclic = times.dtype.kind == "m"
    if times.dtype.kind in "iuf":
        is_cyclic = not is_named or times.max() <= CYCLES.get(_part(first) or "", -np.inf)
    if not (rest or is_cyclic) or (line := restart_line(times, first if rest else None)) is None:
        return
    remedy = (
        f"Correct the column {first.name!r} if it should move on here"
        if rest
        else "Add a column of years or dates"
    )
    raise ValueError(
        f"{cell_at(columns[min(len(rest), 1)], line)}, where the times start again, so sorting "
        f"may put the end first. {remedy}, sort the rows, or {KEEP_ORDER}."
    )


def _calendar(columns: list[pd.Series]) -> list[pd.Series]:
    """A column of repeating years with the columns that divide them, or none."""
    parts = {_part(cells): cells for cells in _parts(columns, *CALENDAR)}
    if {"month", "day"} <= set(parts) and pd.to_numeric(
        parts["day"], errors="coerce"
    ).median() > 31:
        del parts["day"]  # a measurement, or the day of the year
    if len(parts) < 2 or "year" not in parts or parts["year"].dropna().is_unique:
        return []
    if "week" in parts and not {"month", "day"} <= set(parts):
        return [parts["year"], parts["week"]]
    spare = {"week", "quarter"} if "month" in parts else set()
    return [cells for part, cells in parts.items() if part not in spare]


def is_even(numbers: np.ndarray) -> bool:
    """Whether the numbers only rise or only fall, mostly by one step."""
    steps = np.diff(numbers)
    if not len(steps) or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return bool(np.isclose(abs(steps), abs(steps).min(), rtol=0.05, atol=0).mean() >= EVEN_SHARE)


def _converted(cells: pd.Series, table: Table, options: Options) -> pd.Series:
    if cells.dtype.kind in "Mm":
        return cells
    if is_seasons(cells):
        return as_seasons(cells)
    if is_text(cells) and (_is_dated(cells) or not _is_numeric(cells)):
        return as_dates(cells, options.dayfirst)
    numbers = cells if cells.dtype.kind in "iu" else as_numbers(cells, table, options)
    if ((numbers % 1 == 0) & (numbers.abs() < 2**63)).all():
        numbers = numbers.astype("int64")
    # Under "day" a lone run of seven digits is more often a count than a year and its day.
    named = None if _part(cells) == "day" else _part(cells)
    if (periods := packed_periods(pd.Index(numbers), named)) is not None:
        return pd.Series(periods, cells.index)
    is_date_column = stem(cells.name) in DATE_NAMES and cells.dtype.kind not in "iu"
    if is_date_column and numbers.between(*SERIAL_DAYS).all():
        return (SERIAL_ORIGIN + pd.to_timedelta(numbers, unit="D")).dt.round("s")
    if _part(cells) in (None, "hour"):
        refuses_doubt = options.time is None and stem(cells.name) not in ("t", "step")
        if (clock := packed_clock(numbers, refuses_doubt)) is not None:
            return clock
    return numbers


def _from_calendar(columns: list[pd.Series], table: Table, options: Options) -> pd.Series:
    parts = {_part(cells): cells for cells in columns}
    name = " ".join(str(cells.name) for cells in columns)
    if set(parts) == {"year", "week"}:
        return _from_weeks(parts["year"], parts["week"]).rename(name)
    inner = parts.get("month", parts.get("quarter"))
    if inner is None or None in parts or "week" in parts:
        raise ValueError(
            f"The columns {name!r} are not a year with a week, a month or a quarter. {TIME_REMEDY}"
        )

    def spelled(cells: pd.Series) -> pd.Series:
        return cells.astype("str").str.replace(r"\.0$", "", regex=True)

    within = spelled(inner) if "month" in parts else "Q" + spelled(inner).str.lstrip("Qq")
    texts = spelled(parts["year"]) + " " + within
    if "day" in parts:
        texts += " " + spelled(parts["day"])
    clock = [parts[unit] for unit in ("hour", "minute") if unit in parts]
    days = as_dates(texts.rename(name), None).rename(name)
    return times_from([days, *clock], table, options)


def _from_weeks(year: pd.Series, week: pd.Series) -> pd.Series:
    years, weeks = (
        cells.astype("str").str.extract(pattern, expand=False).fillna("0").astype("int64")
        for cells, pattern in ((year, r"^(\d{4})(?:\.0)?$"), (week, r"^[^\d-]*(\d\d?)(?:\.0)?$"))
    )
    if not (is_year := years.between(*YEARS)).all():
        raise ValueError(f"{cell_at(year, is_year.idxmin())}. Write a year of four digits.")
    days = pd.Series(period_starts(years.to_numpy(), weeks.to_numpy(), "week"), year.index)
    if days.hasnans:
        line = days.isna().idxmax()
        raise ValueError(
            f"{cell_at(week, line)}, which is not a week of {years[line]}. Correct it, or "
            f"{KEEP_ORDER}."
        )
    return days


def _named(table: Table, name: str) -> pd.Series:
    found = [cells for cells in table.columns if cells.name == name] or [
        cells for cells in table.columns if plain(str(cells.name)) == plain(name)
    ]
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns have the name {name!r}. Rename all but one.")
    if not found:
        raise ValueError(f"It has no column {name!r}. The columns are {_listed(table)}.")
    return found[0]


def _listed(table: Table) -> str:
    names = [repr(str(cells.name)[:40]) for cells in table.columns]
    return ", ".join(names[:20]) + (f" and {len(names) - 20} more" if names[20:] else "")


def _among(cells: pd.Series, columns: list[pd.Series]) -> bool:
    return any(cells is each for each in columns)


def _part(cells: pd.Series) -> str | None:
    return next((part for part, names in CALENDAR.items() if stem(cells.name) in names), None)


def _parts(columns: list[pd.Series], *wanted: str) -> list[pd.Series]:
    found = {_part(cells): cells for cells in reversed(columns)}
    return [found[part] for part in wanted if part in found]


def _is_numeric(cells: pd.Series) -> bool:
    some = sample_of(cells)
    if not is_text(cells):
        return cells.dtype.kind in "iuf" and not some.empty
    return not some.empty and some.map(is_number).mean() >= FEWEST_NUMBERS


def _is_dated(cells: pd.Series) -> bool:
    if not is_text(cells):
        return cells.dtype.kind in "Mm"
    some = sample_of(cells)
    months = some.str.fullmatch(DOTTED_MONTH).all() and some.str[:2].nunique() > 2
    return bool(months or is_seasons(cells) or some.map(is_date).astype(bool).mean() > 0.5)


def _is_clock(cells: pd.Series) -> bool:
    if not is_text(cells):
        return cells.dtype.kind == "m"
    return bool(sample_of(cells).str.match(r"\d+:\d\d").mean() > 0.5)


def _repeats_dates(cells: pd.Series, times: pd.Series) -> bool:
    """Whether a column holds the part of the times that it is named after, and no measurement."""
    part = _part(cells)
    if part is None or times.dtype.kind not in "Mm":
        return False
    numbers = pd.to_numeric(cells.reindex(times.index).dropna(), errors="coerce")
    dates = times[numbers.index]
    if dates.dtype.kind == "m":
        dates = SERIAL_ORIGIN + dates
    if part == "week":
        readings = [dates.dt.isocalendar().week, (dates.dt.day_of_year + 6) // 7]
        for start in (dates.dt.day_of_week, (dates.dt.day_of_week + 1) % 7):  # Monday or Sunday
            count = (dates.dt.day_of_year + 6 - start) // 7
            middle = dates + pd.to_timedelta(3 - start, unit="D")
            readings += [count, count + 1, (middle.dt.day_of_year + 6) // 7]
    else:
        readings = [getattr(dates.dt, part)]
    if part == "year":
        readings.append(dates.dt.isocalendar().year)
    if part == "day":
        weekdays = [
            (dates.dt.day_of_week + shift) % 7 + first for shift in (0, 1) for first in (0, 1)
        ]
        readings += [dates.dt.day_of_year, *weekdays]
    return any((numbers == each.astype(float)).all() for each in readings)


def _numbers_rows(cells: pd.Series) -> bool:
    if stem(cells.name) not in COUNTER_NAMES | {"x", "t"}:  # R reads its own row numbers as X
        return False
    some = pd.to_numeric(cells.iloc[:100], errors="coerce").to_numpy()
    return len(some) > 2 and some[0] in (0, 1) and bool((np.diff(some) == 1).all())


def _counts_time(cells: pd.Series, table: Table, options: Options) -> bool:
    return _is_numeric(cells) and is_even(as_numbers(cells, table, options).dropna().to_numpy())


def _refuse_if_sorted(numbers: pd.Series) -> None:
    """Uneven times look just like a quantity that only grows or only shrinks."""
    if (
        len(numbers) > 2
        and numbers.is_unique
        and (numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing)
    ):
        raise ValueError(
            f"{cell_at(numbers, numbers.index[0])}, which runs one way in uneven steps, so it may "
            f"hold times or values. Pass time={numbers.name!r} or time=False."
        )
