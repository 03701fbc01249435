"""Columns of text as dates, in the order of day and month that the file's own cells prove."""

import re

import numpy as np
import pandas as pd

from dynzoo.reading.table import BATCH, cell_at, sample_of
from dynzoo.reading.words import MONTHS, plain
from dynzoo.timeline import steps_of

LAST_SHORT_YEAR = 2039  # a year of two digits falls in the hundred years that end here
CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?"
ZONE = r" ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)"
WEEKDAY = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*"
# Patterns for `_fields`. Each pair has day first, then month first.
TWO_WAY = ("%d %m %Y", "%m %d %Y"), ("%d %m %y", "%m %d %y")
ONE_WAY = (
    *("%Y %m %d", "%Y %m", "%m %Y", "%G w%V %u"),
    *("%d m%m %Y", "m%m %d %Y", "%Y m%m %d", "m%m %Y", "%Y m%m"),
    *("%d m%m %y", "m%m %d %y", "m%m %y"),
)


def as_dates(cells: pd.Series, dayfirst: bool | None) -> pd.Series:
    """Dates without a time zone, or durations if the cells hold only a time of day."""
    if cells.str.fullmatch(r"\d*" + CLOCK).all():
        return as_durations(cells)
    if not cells.str.contains(f"{CLOCK}{ZONE}$").any():
        return _wall_times(cells, dayfirst)
    wall = _wall_times(cells.str.replace(f"({CLOCK}){ZONE}$", r"\1", regex=True), dayfirst)
    # Daily rows follow the wall clock through daylight saving, and finer ones do not.
    if (wall - wall.dt.normalize()).nunique() == 1:
        return wall
    codes, zones = cells.str.replace(f"^.*?{CLOCK} ?", "", regex=True).factorize()
    if "" in zones:
        line = cells.index[np.argmax(codes == zones.get_loc(""))]
        raise ValueError(f"{cell_at(cells, line)}, without the time zone of the others. Add it.")
    offsets = [pd.Timestamp(f"2000-01-01 00:00 {zone}").utcoffset() for zone in zones]
    return wall - pd.to_timedelta(offsets).to_numpy()[codes]


def as_durations(cells: pd.Series) -> pd.Series:
    """Times of day as the time since midnight."""
    codes, texts = cells.factorize()
    seconds = pd.Series(np.array([_seconds(text) for text in texts])[codes], cells.index)
    if seconds.hasnans:
        raise ValueError(f"{cell_at(cells, seconds.isna().idxmax())}, which is not a time of day.")
    return pd.to_timedelta((seconds * 1e6).round().astype("int64"), unit="us")


def _seconds(text: str) -> float:
    parts = re.fullmatch(r"(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([ap]m)?", text.lower())
    if not parts:
        return np.nan if text else 0.0
    hours = int(parts[1]) % 12 + 12 * (parts[4] == "pm") if parts[4] else int(parts[1])
    return 3600 * hours + 60 * int(parts[2]) + float((parts[3] or "0").replace(",", "."))


def _wall_times(cells: pd.Series, dayfirst: bool | None) -> pd.Series:
    if sample_of(cells).str.match(r"\d{4}-\d\d-\d\d|\d{8}T").all():
        batches = (cells.iloc[at : at + BATCH] for at in range(0, len(cells), BATCH))
        dates = pd.concat(
            pd.to_datetime(each, format="ISO8601", errors="coerce") for each in batches
        )
        if not dates.hasnans:
            return dates
    codes, days = cells.str.replace(f"[ T,_]+{CLOCK}$", "", regex=True).factorize()
    clock = as_durations(cells.str.replace(f"^.*?[ T,_]({CLOCK})$|^.*$", r"\1", regex=True))
    first_lines = cells.index[np.unique(codes, return_index=True)[1]]
    dates = _days(pd.Series(days, first_lines, name=cells.name), dayfirst)
    return clock + dates.to_numpy()[codes]


def _fields(text: str) -> str:
    """The parts of a date between single spaces, with a named month or a quarter as m1 to m12."""
    text = re.sub(rf"{WEEKDAY}|(?<=\d)(st|nd|rd|th)\b|[年月日]", " ", plain(text))
    text = re.sub(r"^([1-4])q", r"q\1 ", text)
    fields = re.findall(r"q[1-4]|(?<![a-z])[mw]\d+|[^\W\d]+|\d+", text)
    for at, word in enumerate(fields):
        if re.fullmatch("q[1-4]", word):
            fields[at] = f"m{3 * int(word[1]) - 2}"
        elif re.fullmatch(r"w\d+", word):
            fields[at] += " 1"
        elif word.isalpha():
            months = (f"m{n}" for n, stems in enumerate(MONTHS, 1) if re.match(stems, word))
            fields[at] = next(months, word)
    return " ".join(fields)


def _parsed(fields: pd.Series, pattern: str) -> pd.Series:
    dates = pd.to_datetime(fields, format=pattern, errors="coerce")
    if "%y" in pattern:
        return dates.mask(dates.dt.year > LAST_SHORT_YEAR, dates - pd.DateOffset(years=100))
    return dates


def _days(texts: pd.Series, dayfirst: bool | None) -> pd.Series:
    """Distinct texts, in the file's order, all read by one pattern."""
    fields = texts.map(_fields)
    orders = (0, 1) if dayfirst is None else (int(not dayfirst),)
    patterns = [*(pair[order] for pair in TWO_WAY for order in orders), *ONE_WAY]
    some = sample_of(fields)
    fits = {pattern: _parsed(some, pattern).count() for pattern in patterns}
    best = [pattern for pattern in patterns if fits[pattern] == max(fits.values())]
    readings = {pattern: _parsed(fields, pattern) for pattern in best}
    sound = [pattern for pattern in best if not readings[pattern].hasnans]
    if not sound:
        line = max(readings.values(), key=pd.Series.count).isna().idxmax()
        raise ValueError(
            f"{cell_at(texts, line)}, which is not a date in the spelling of the other rows"
            f"{'' if dayfirst is None else f' with {dayfirst=}'}. Correct it, or choose another "
            "column with time=."
        )
    pattern = sound[0]
    if tuple(sound[:2]) in TWO_WAY:
        pattern = sound[_order(texts, readings[sound[0]], readings[sound[1]])]
    if "%y" in pattern:
        _check_short_years(texts, readings[pattern], dayfirst is not None and "%d" in pattern)
    return readings[pattern]


def _order(texts: pd.Series, day_first: pd.Series, month_first: pd.Series) -> int:
    """0 for day first and 1 for month first, where no field is above 12."""
    differs = day_first != month_first
    if not differs.any() or texts.str.contains(r"\d\. ?\d").all():
        return 0
    # The firsts of many months are evenly spaced, and twelve days of each January are not.
    even = [_is_unbroken(dates) for dates in (day_first, month_first)]
    if sum(even) == 1 and day_first.dt.year.nunique() > 1:
        return even.index(True)
    raise ValueError(
        f"{cell_at(texts, differs.idxmax())}, and no row shows whether the day or the month comes "
        "first. Pass dayfirst=True or dayfirst=False."
    )


def _is_unbroken(dates: pd.Series) -> bool:
    try:
        return bool(steps_of(pd.DatetimeIndex(dates).sort_values())[-1] == len(dates) - 1)
    except ValueError:
        return False


def _check_short_years(texts: pd.Series, dates: pd.Series, is_order_given: bool) -> None:
    """Days taken for years, or the wrong century, show as yearly steps or as disorder."""
    is_sorted = dates.is_monotonic_increasing or dates.is_monotonic_decreasing
    is_yearly = dates.diff().abs().median() >= pd.Timedelta(days=365)
    if not is_sorted or (is_yearly and not is_order_given):
        remedy = ", or pass dayfirst= if the year is last" if is_sorted else ""
        raise ValueError(
            f"{cell_at(texts, texts.index[0])}, and the rows do not settle its year. Write the "
            f"years with four digits{remedy}."
        )
