"""Calendar periods, such as months and seasons, in every calendar."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import cftime
import numpy as np

from lineo_processes.cubes.instant import STANDARD_CALENDAR, Instant, Period

SEASONS = {"season": ("djf", "mam", "jja", "son"), "tropical-season": ("ndjfma", "mjjaso")}
# The length in months, and a month in which one starts, counted from January of the year 0.
_MONTHS = {
    "month": (1, 0),
    "season": (3, 11),
    "tropical-season": (6, 10),
    "year": (12, 0),
    "decade": (120, 0),
    "decade-ad": (120, 12),
}
_LENGTHS = {"hour": timedelta(hours=1), "day": timedelta(days=1), "week": timedelta(days=7)}


def _moment(instant: Instant, calendar: str) -> cftime.datetime:
    return cftime.datetime(*instant, calendar=calendar, has_year_zero=None)


def seconds(instants: Sequence[Instant], calendar: str = STANDARD_CALENDAR) -> np.ndarray:
    """Since 1970."""
    origin = _moment(Instant(1970, 1, 1), calendar)
    return np.array([(_moment(instant, calendar) - origin).total_seconds() for instant in instants])


def start_of(instant: Instant, period: str, calendar: str) -> Instant:
    if period in _MONTHS:
        length, phase = _MONTHS[period]
        month = instant.year * 12 + instant.month - 1
        return _first_of(month - (month - phase) % length)
    day = Instant(*instant[:3])
    if period == "dekad":
        return day._replace(day=min((day.day - 1) // 10, 2) * 10 + 1)
    if period == "week":
        moment = _moment(day, calendar)
        return Instant.of(moment - timedelta(days=moment.dayofwk))
    return day._replace(hour=instant.hour) if period == "hour" else day


def _first_of(month: int) -> Instant:
    return Instant(month // 12, month % 12 + 1, 1)


def _after(start: Instant, period: str, calendar: str) -> Instant:
    if period in _LENGTHS:
        return Instant.of(_moment(start, calendar) + _LENGTHS[period])
    if period == "dekad" and start.day < 21:
        return start._replace(day=start.day + 10)
    return _first_of(start.year * 12 + start.month - 1 + _MONTHS.get(period, (1, 0))[0])


def periods(first: Instant, last: Instant, period: str, calendar: str) -> Iterator[Period]:
    """From the one that holds `first` to the one that holds `last`, with the spec's labels."""
    start = start_of(first, period, calendar)
    while start <= last:
        year, part = _place(start, period, calendar)
        prefix = str(start)[:10] if period == "hour" else f"{year:04d}"
        yield Period.named(start, f"{prefix}-{part}" if part else prefix)
        start = _after(start, period, calendar)


def name_of(instant: Instant, period: str, calendar: str) -> str:
    """The label of its period among normals: `03` for March, or `2020` for a year."""
    year, part = _place(start_of(instant, period, calendar), period, calendar)
    return part or f"{year:04d}"


def _place(start: Instant, period: str, calendar: str) -> tuple[int, str]:
    """A period's year, and its name among the others of its kind in a year or day."""
    if period == "week":  # which belongs to the year of its Thursday
        thursday = _moment(start, calendar) + timedelta(days=3)
        return thursday.year, f"{(thursday.dayofyr - 1) // 7 + 1:02d}"
    if period == "day":
        return start.year, f"{_moment(start, calendar).dayofyr:03d}"
    if period in SEASONS:
        length, phase = _MONTHS[period]
        return start.year, SEASONS[period][(start.month - 1 - phase) % 12 // length]
    numbers = {"hour": start.hour, "dekad": start.month * 3 - 2 + start.day // 10, "month": start.month}
    return start.year, f"{numbers[period]:02d}" if period in numbers else ""


def positions_on_a_line(labels: Sequence[Any], calendar: str = STANDARD_CALENDAR) -> np.ndarray | None:
    """Numbers as they are and dates in seconds. None if the labels are neither."""
    if all(isinstance(label, int | float) for label in labels):
        return np.array(labels, np.float64)
    try:
        return seconds(
            [each if isinstance(each, Instant) else Instant.parse(each, calendar) for each in labels],
            calendar,
        )
    except (ValueError, AttributeError):
        return None
