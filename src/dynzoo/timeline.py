"""Place the rows of a series on the even steps of a map, so that skipped times become gaps."""

import numpy as np
import pandas as pd

ON_GRID = 0.02  # in steps: how far a time written with few digits may lie from its place
RAREST_STEP = 0.1  # a shortest gap that is rarer than this is a slip, not the step
BUSINESS_WEEKS = 4  # without a weekend row in this many weeks, weekends are not steps
YEARS = 1600, 2200
FEWEST_PACKED = 4  # so few numbers may look like years and periods by chance
# The factors that make room for a period after its year, and how many periods end a year.
PACKINGS = {
    "quarter": (10, (4,)),
    "month": (100, (12,)),
    "week": (100, (52, 53)),
    "day": (1000, (365, 366)),
}
SHORTEST_MONTH = pd.Timedelta(days=25)


def as_times(index: pd.Index) -> pd.Index:
    """Numbers, dates without a time zone (netCDF has none), or else plain labels."""
    if isinstance(index, pd.MultiIndex | pd.IntervalIndex):
        raise ValueError(f"y has a {type(index).__name__}. Index it by one time for each row.")
    if index.hasnans:
        raise ValueError(
            f"Row {int(np.argmax(index.isna()))} of y has no time. Drop it or fill it in."
        )
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif index.inferred_type in ("date", "datetime", "string"):
        index = _parsed(index)
    if index.dtype.kind in "iuf":
        index = _packed_dates(index)
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        # Daily rows follow the wall clock through daylight saving, and finer ones do not.
        local = index.tz_localize(None)
        index = local if (local - local.normalize()).nunique() == 1 else index.tz_convert(None)
    if index.has_duplicates:
        raise ValueError(
            f"The time {index[index.duplicated()][0]} occurs twice in y. Keep one row for each "
            "time, or pass y.to_numpy() to take the rows as consecutive steps."
        )
    return index.infer_objects()


def _parsed(index: pd.Index) -> pd.Index:
    """Text as numbers or ISO dates. Other dates are refused: 03/06/2020 can be read two ways."""
    texts = index.astype(str)
    numbers = pd.to_numeric(texts, errors="coerce")
    dates = pd.to_datetime(index, format="ISO8601", errors="coerce")
    if not (numbers.hasnans and dates.hasnans):
        return dates if numbers.hasnans else numbers
    some = texts[:: max(len(texts) // 50, 1)]
    datelike = (
        some.str.contains(r"\d{4}|\d[-/.]\d")
        & pd.to_datetime(some, format="mixed", errors="coerce", utc=True).notna()
    )
    if np.mean(datelike | pd.to_numeric(some, errors="coerce").notna()) > 0.5:
        raise ValueError(
            f"The index of y looks like times, but {texts[dates.isna() & numbers.isna()][0]!r} is "
            "neither a number nor an ISO date. Correct it, or convert the index with "
            "pd.to_datetime(y.index, format=...)."
        )
    return index


def _packed_dates(index: pd.Index) -> pd.Index:
    """Numbers that all read as a year and its part are dates, or each new year would be a gap."""
    for pattern, unit in (("%Y%m%d", 10_000), ("%Y%m", 100)):
        if index.dtype.kind != "f" and _are_years(index // unit):
            dates = pd.to_datetime(index.astype(str), format=pattern, errors="coerce")
            if not dates.hasnans:
                return dates
    periods = packed_periods(index)
    return index if periods is None else periods


def _are_years(numbers: pd.Index | np.ndarray) -> bool:
    return bool(len(numbers) and YEARS[0] <= numbers.min() and numbers.max() < YEARS[1])


def packed_periods(index: pd.Index, named: str | None = None) -> pd.Index | None:
    """20214 or 2021.4, 202152 or 2021.52 and the like as first days, or None for plain numbers.

    The period is the one `named`, or else the one whose last is followed by the next year's first.
    """
    numbers, doubt = index.to_numpy(float), None
    for period in [named] if named in PACKINGS else PACKINGS:
        factor, lasts = PACKINGS[period]
        scaled = numbers * factor if _are_years(numbers) else numbers
        if not _are_years(scaled // factor) or not np.allclose(scaled, np.rint(scaled), 0, 1e-6):
            continue
        years, parts = np.divmod(packed := np.rint(scaled).astype(np.int64), factor)
        if parts.min() < 1 or parts.max() > lasts[-1]:
            continue
        distinct = np.unique(packed)
        steps, turns = np.diff(distinct), np.diff(distinct // factor) > 0
        is_counted = (~turns).any() and np.mean(steps[~turns] == 1) > 0.5
        ends, starts = distinct[:-1][turns], distinct[1:][turns]
        is_seamless = np.isin(ends % factor, lasts) & (starts == (ends // factor + 1) * factor + 1)
        if period == named or (is_counted and is_seamless.any()):
            dates = period_starts(years, parts, period).rename(index.name)
            if dates.hasnans:
                raise ValueError(
                    f"The time {index[dates.isna()][0]} names a {period} that its year lacks. "
                    "Correct it, or give each row a date."
                )
            return dates
        # Runs of a few numbers are common. Runs that go on from one year into the next are not.
        if is_counted and turns.any() and (starts - ends < factor).all() and doubt is None:
            doubt = index[packed == starts[0]][0], period
    if doubt and len(index) > FEWEST_PACKED:
        raise ValueError(
            f"The time {doubt[0]} may be a year with its {doubt[1]}, or a number after a gap. "
            "Write the times as dates, or count them from 0."
        )
    return None


def period_starts(years: np.ndarray, parts: np.ndarray, period: str) -> pd.DatetimeIndex:
    """The first day of each year's quarter, month, week or day, or NaT if it has no such."""
    januaries, ends = ((years - 1970 + k).astype("datetime64[Y]") for k in (0, 1))
    if period == "week":
        # Week 1 holds 4 January. ISO weeks start on Monday. Epidemiological weeks start on Sunday,
        # and so have a week 53 in other years.
        readings = []
        for weekday in ("Mon", "Sun"):
            first, end = (
                np.busday_offset(each + np.timedelta64(3, "D"), 0, "backward", weekday)
                for each in (januaries, ends)
            )
            readings.append((first + (parts - 1) * np.timedelta64(7, "D"), end))
        days, end = min(readings, key=lambda pair: np.sum(pair[0] >= pair[1]))
    else:
        length = {
            "quarter": np.timedelta64(3, "M"),
            "month": np.timedelta64(1, "M"),
            "day": np.timedelta64(1, "D"),
        }[period]
        days, end = januaries + length * (parts - 1), ends
    return pd.DatetimeIndex(days.astype("datetime64[us]")).where((parts > 0) & (days < end))


def is_ordered(times: pd.Index) -> bool:
    """Whether the index holds times, as opposed to labels whose order is the rows' own."""
    return times.dtype.kind in "iufMm"


def elapsed(times: pd.Index) -> np.ndarray:
    """The time since the first row: in days for dates, and in rows for labels."""
    if not is_ordered(times):
        return np.arange(len(times), dtype=float)
    since = times - times[0]
    return np.asarray(since / pd.Timedelta(days=1) if since.dtype.kind == "m" else since, float)


def steps_of(times: pd.Index) -> np.ndarray:
    """The step number of each of these sorted times, from 0."""
    if len(times) < 2 or not is_ordered(times) or getattr(times, "freq", None) is not None:
        return np.arange(len(times))
    gaps = np.diff(_clock(times))
    if gaps.min() > 0:
        shortest = gaps < (1 + 10 * ON_GRID) * gaps.min()
        counts = gaps / gaps[shortest].mean()
        whole = np.rint(counts)
        if np.abs(counts - whole).max() <= ON_GRID and shortest.mean() >= RAREST_STEP:
            return np.concatenate([[0], np.cumsum(whole)]).astype(np.int64)
    gaps = times[1:] - times[:-1]
    raise ValueError(
        f"The times of y are not evenly spaced: most are {pd.Series(gaps).mode()[0]} apart, but "
        f"{times[gaps.argmin()]} and the next are {gaps.min()} apart, and the longest gap is "
        f"{gaps.max()}. Reindex y to even steps with NaN in the gaps, or pass y.to_numpy() to "
        "take the rows as consecutive steps."
    )


def fill_times(times: pd.Index, steps: np.ndarray) -> pd.Index:
    """A time for every step: the given ones, and the skipped ones between them."""
    every = np.arange(steps[-1] + 1)
    if len(every) == len(times):
        return times
    before = np.searchsorted(steps, every, side="right") - 1
    return _moved(times[before], every - steps[before], times, steps[-1])


def future_times(times: pd.Index, count: int) -> pd.Index:
    """The next times of the same calendar. Uneven ones go on at about their usual gap."""
    ahead = np.arange(1, count + 1)
    if not is_ordered(times):
        return pd.Index([f"{times[-1]} + {k}" for k in ahead])
    if len(times) < 2:
        if times.dtype.kind in "Mm":
            raise ValueError("One date does not show how far apart the next ones are.")
        return times[-1] + pd.Index(ahead)
    clock = _clock(times)
    steps = round((clock[-1] - clock[0]) / np.median(np.diff(clock)))
    return _moved(times[[-1] * count], ahead, times, steps)


def _moved(start: pd.Index, ahead: np.ndarray, times: pd.Index, steps: int) -> pd.Index:
    """Each `start` so many steps on, in the calendar of `times`, which span this many `steps`."""
    if isinstance(times, pd.DatetimeIndex):
        if _is_monthly(times):
            months = ahead * (np.ptp(_months(times)) // steps)
            moved = pd.DatetimeIndex(
                [t + pd.DateOffset(months=int(m)) for t, m in zip(start, months, strict=True)]
            )
            return moved + pd.offsets.MonthEnd(0) if times.is_month_end.all() else moved
        if _is_business_daily(times):
            days = _days(start)
            return start + (np.busday_offset(days, ahead) - days)
    span = times[-1] - times[0]
    return start + ahead * (span / steps if times.dtype.kind == "f" else span // steps)


def _clock(times: pd.Index) -> np.ndarray:
    """The times as numbers: months, working days, or else the time since the first."""
    if isinstance(times, pd.DatetimeIndex):
        if _is_monthly(times):
            return _months(times)
        if _is_business_daily(times):
            return np.busday_count(_days(times)[0], _days(times))
    return np.asarray(times - times[0]).astype(float)


def _months(times: pd.DatetimeIndex) -> np.ndarray:
    return np.asarray(12 * times.year + times.month)


def _days(times: pd.Index) -> np.ndarray:
    return times.to_numpy().astype("datetime64[D]")


def _is_monthly(times: pd.DatetimeIndex) -> bool:
    """Months, quarters and years keep to about the same place in the month."""
    same_place = min(np.ptp(times.day), np.ptp(times.days_in_month - times.day)) <= 4
    return bool(same_place and (times[1:] - times[:-1]).min() >= SHORTEST_MONTH)


def _is_business_daily(times: pd.DatetimeIndex) -> bool:
    return bool(
        (times[1:] - times[:-1]).min() == pd.Timedelta(days=1)
        and times.day_of_week.max() < 5
        and times[-1] - times[0] >= pd.Timedelta(weeks=BUSINESS_WEEKS)
    )
