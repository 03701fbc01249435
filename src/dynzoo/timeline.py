"""Place the rows of a series on the even steps of a map, so that skipped times become gaps."""

import numpy as np
import pandas as pd

ON_GRID = 0.02  # in steps: how far a time written with few digits may lie from its place
RAREST_STEP = 0.1  # a shortest gap that is rarer than this is a slip, not the step
BUSINESS_WEEKS = 4  # without a weekend row in this many weeks, weekends are not steps
YEARS = 1600, 2200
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
    if index.dtype.kind in "iu":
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
    """Integers that all read as YYYYMMDD or YYYYMM are dates, or each new year would be a gap."""
    for pattern, unit in (("%Y%m%d", 10_000), ("%Y%m", 100)):
        if index.min() >= YEARS[0] * unit and index.max() < YEARS[1] * unit:
            dates = pd.to_datetime(index.astype(str), format=pattern, errors="coerce")
            if not dates.hasnans:
                return dates
    return index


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
