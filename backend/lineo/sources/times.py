"""CF time axes, in every calendar."""

from __future__ import annotations

from datetime import MAXYEAR, timedelta

import cftime
import numpy as np

from lineo.lazy import xr
from lineo.sources.files import Unsuitable
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.instant import STANDARD_CALENDAR, Instant

_MONTHS = {"month": 1, "year": 12}
_SPELLED = "day as %Y%m%d.%f"  # CDO's absolute time


def is_temporal(name: str, variable: xr.Variable) -> bool:
    units = str(variable.attrs.get("units", ""))
    if name == "date" and not units and variable.dtype.kind in "iu":  # as in the CDS's monthly means
        return all(10_000_101 <= number <= 29_991_231 for number in variable.to_numpy().flat)
    return " since " in units or units == _SPELLED or variable.dtype.kind == "M"


def temporal(variable: xr.Variable) -> Dimension:
    calendar = str(variable.attrs.get("calendar", "standard")).lower()
    calendar = f"{calendar}_day" if calendar.isdecimal() else calendar
    units, numbers = str(variable.attrs.get("units") or _SPELLED), np.atleast_1d(variable.to_numpy())
    if variable.attrs.keys() & {"scale_factor", "add_offset"}:
        numbers = numbers * float(variable.attrs.get("scale_factor", 1)) + variable.attrs.get("add_offset", 0)
    if numbers.dtype.kind == "M":
        units, numbers = "microseconds since 1970-01-01", numbers.astype("datetime64[us]").astype(np.int64)
    if units.startswith("nanoseconds"):  # cftime stops at microseconds
        units, numbers = units.replace("nano", "micro", 1), numbers // 1000
    unit, _, origin = units.partition(" since ")
    if units == _SPELLED:
        moments = [_spelled(number, calendar) for number in numbers.tolist()]
    elif months := _MONTHS.get(unit.lower().removesuffix("s")):
        moments = _in_months(numbers * months, cftime.num2date(0, f"days since {origin}", calendar))
    else:
        moments = _counted(numbers, units, calendar)
    if (last := max(moment.year for moment in moments)) > MAXYEAR:
        raise Unsuitable(f"it has a date in the year {last}, and openEO's dates end with {MAXYEAR}")
    calendar = STANDARD_CALENDAR if moments[0].calendar == "standard" else moments[0].calendar
    return Dimension("t", "temporal", tuple(map(Instant.of, moments)), calendar=calendar)


def _spelled(number: float, calendar: str) -> cftime.datetime:
    day = int(number)
    midnight = cftime.datetime(day // 10_000, day // 100 % 100, day % 100, calendar=calendar)
    return midnight + timedelta(seconds=round(number % 1 * 86_400))


def _counted(numbers: np.ndarray, units: str, calendar: str) -> list[cftime.datetime]:
    moments = list(cftime.num2date(numbers, units, calendar))
    if numbers.dtype.kind != "f":
        return moments
    # A fraction of a day is not exact, and 00:59:59.999997 would fall outside an interval from 01:00.
    start, one = cftime.num2date([0, 1], units, calendar)
    noise = (one - start).total_seconds() * float(np.spacing(np.abs(numbers).max()))
    return [_rounded(moment, 0.001 if noise < 0.001 else 1 if noise < 1 else 60) for moment in moments]


def _rounded(moment: cftime.datetime, seconds: float) -> cftime.datetime:
    past = moment.second + moment.microsecond / 1e6
    return moment + timedelta(seconds=round(past / seconds) * seconds - past) if past else moment


def _in_months(months: np.ndarray, origin: cftime.datetime) -> list[cftime.datetime]:
    """CF calls a month a twelfth of a year, but those who write "months since" mean the calendar's."""
    moments = []
    for count in months.astype(np.float64).round(2).tolist():
        years, month = divmod(origin.month - 1 + int(count // 1), 12)
        first = origin.replace(year=origin.year + years, month=month + 1, day=1)
        moments.append(first + timedelta(days=min(origin.day, first.daysinmonth) - 1 + round(count % 1 * 30)))
    return moments
