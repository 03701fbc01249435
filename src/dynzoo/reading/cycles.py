"""Times that start again: clocks at midnight, the parts of a year, and seasons across two."""

import numpy as np
import pandas as pd

from dynzoo.reading.table import cell_at, is_text, sample_of

DAY = pd.Timedelta(days=1)
LONGEST_WRAP = 3  # in the longest other step: a longer one over midnight may be mere disorder
CLOCK_TURNS = 2  # one jump from 50 to 100 may be a gap, but one in every hundred is an hour
SEASON = r"^(\d{4}) ?[-/\u2013] ?(\d\d|\d{4})$"
KEEP_ORDER = "pass time=False and columns= to keep the order of the rows"


def past_midnight(times: pd.Series, cells: pd.Series) -> pd.Series:
    """Times of day as the time since the first day's midnight, oldest or newest row first."""
    if times.is_monotonic_increasing or times.is_monotonic_decreasing or times.max() > DAY:
        return times
    for ordered in (times, times[::-1]):
        steps = ordered.diff()
        wraps = steps < -DAY / 2
        longest = min(LONGEST_WRAP * steps[~wraps].max(), DAY / 2)
        steps = steps.mask(wraps, steps + DAY)
        if wraps.any() and steps.min() >= pd.Timedelta(0) and steps[wraps].max() <= longest:
            return (ordered + wraps.cumsum() * DAY).reindex(times.index)
    if times.is_unique and times.max() - times.min() > DAY / 2:
        raise ValueError(
            f"{cell_at(cells, times.diff().abs().idxmax())}, and the rows do not show whether "
            f"midnight has passed. Add a column of dates, or {KEEP_ORDER}."
        )
    return times


def restart_line(times: pd.Series, groups: pd.Series | None = None) -> int | None:
    """The line at which a group's times start again, as do the months from July to June.

    Such rows step once against their direction, and end short of where they began.
    """
    keys = np.zeros(len(times), int) if groups is None else groups
    ranks = times.rank().groupby(keys)
    steps, net = ranks.diff(), ranks.transform("last") - ranks.transform("first")
    against = steps * net > 0
    is_only = against.groupby(keys).transform("sum") == 1
    found = against & is_only & (ranks.transform("size") > 2)
    return int(found.idxmax()) if found.any() else None


def packed_clock(numbers: pd.Series, refuses_doubt: bool) -> pd.Series | None:
    """800, 810 ... 850, 900 as times of day, if the steps are even only when read so."""
    if not numbers.between(0, 2400).all():
        return _packed_seconds(numbers)
    is_dotted = bool((numbers % 1 > 0).any())
    scaled = numbers * (100 if is_dotted else 1)
    hours, minutes = divmod(packed := scaled.round(), 100)
    if hours.max() > 24 or minutes.max() >= 60 or not np.allclose(scaled, packed, rtol=0):
        return None
    clock = (60 * hours + minutes).astype("int64")
    distinct = clock.drop_duplicates().sort_values()
    steps, is_turn = distinct.diff(), (distinct // 60).diff() > 0
    if not (steps[~is_turn].count() and is_turn.any()):
        return None
    is_usual = steps == steps[~is_turn].mode().iloc[0]
    turns = is_usual & is_turn
    if 2 * is_usual.sum() <= steps.count() or 2 * turns.sum() < is_turn.sum():
        return None
    if turns.sum() >= CLOCK_TURNS and not is_dotted:
        return pd.to_timedelta(clock, unit="min").dt.as_unit("us")
    if refuses_doubt:
        raise ValueError(
            f"{cell_at(numbers, turns.idxmax())}, which may be a full hour or a number after a "
            f"gap. Write times of day as 9:00, or pass time={numbers.name!r} for numbers."
        )
    return None


def _packed_seconds(numbers: pd.Series) -> pd.Series | None:
    """85930, 90000 ... as times of day, if most steps are even and fewer are as plain numbers."""
    if not (numbers.between(0, 240_000) & (numbers % 1 == 0)).all():
        return None
    hours, minutes, seconds = numbers // 10_000, numbers // 100 % 100, numbers % 100
    clock = (3600 * hours + 60 * minutes + seconds).astype("int64")
    even, plain = (
        each.drop_duplicates().sort_values().diff().value_counts().max()
        for each in (clock, numbers)
    )
    if max(minutes.max(), seconds.max()) >= 60 or not even >= plain + CLOCK_TURNS:
        return None
    return pd.to_timedelta(clock, unit="s").dt.as_unit("us")


def is_seasons(cells: pd.Series) -> bool:
    """Whether the cells mostly name a year and the next, as 2001/02 does."""
    if not is_text(cells):
        return False
    years = _first_years(sample_of(cells))
    return years.nunique() > 1 and 2 * years.count() > len(years)


def as_seasons(cells: pd.Series) -> pd.Series:
    """The year in which each season starts."""
    if (years := _first_years(cells)).hasnans:
        raise ValueError(
            f"{cell_at(cells, years.isna().idxmax())}, but the other rows name a year and the "
            "next. Correct it, or write months as 2001-02-01."
        )
    return years.astype("int64").rename(cells.name)


def _first_years(cells: pd.Series) -> pd.Series:
    years = cells.str.extract(SEASON).astype(float)
    return years[0].where((years[1] == years[0] + 1) | (years[1] == (years[0] + 1) % 100))
