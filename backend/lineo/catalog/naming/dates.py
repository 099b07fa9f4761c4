"""Dates in names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from lineo.catalog import settings
from lineo_processes.cubes.instant import Instant
from lineo_processes.errors import OpenEOError

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH = rf"(?<![a-z])(?P<name>{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in _MONTHS)}|sept)(?![a-z])"
_YEAR = r"(?P<year>(?:19|20|21)\d\d)"
_GAP = r"[-._ ]"
_DAY = rf"(?P<year>[12]\d{{3}})(?P<mark>{_GAP}?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)"
_CLOCK = r"(?P<hour>\d\d)[-:._h]?(?P<minute>\d\d)?[-:._m]?(?P<second>\d\d)?"
_TIME = rf"(?:T|[-_ ](?=\d{{6}}(?!\d)|\d\d[-:.h]\d\d|\d{{2,4}}(?:Z|UTC))|(?=\d\d)){_CLOCK}(?<=\d)"
_ZONE = r"(?:Z|UTC|(?P<zone>\+\d\d:?\d\d))?"
_END = r"[-_]+(?:to[-_])?[12]\d{3}(?P=mark)\d\d(?P=mark)\d\d"  # of a period, which is known by its start


def _forms(*forms: str) -> list[re.Pattern[str]]:
    return [re.compile(rf"(?<!\d){form}(?!\d)", re.IGNORECASE) for form in forms]


# In the order in which they are tried.
_DAYS = _forms(
    rf"{_DAY}{_END}",
    rf"{_DAY}{_TIME}{_ZONE}",
    rf"{_DAY}(?:Z(?![a-z]))?",
    r"(?P<year>[12]\d{3})(?P<mark>[-.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    rf"(?:(?<![a-z])(?:A|doy))?{_YEAR}(?:_?doy_?|-)?(?P<ordinal>\d{{3}})(?:T{_CLOCK})?",
    rf"{_YEAR}{_GAP}?{_MONTH}{_GAP}?(?P<day>\d\d?)",
    rf"(?P<day>\d\d?){_GAP}?{_MONTH}{_GAP}?{_YEAR}",
    rf"{_MONTH}{_GAP}?(?P<day>\d\d?),?{_GAP}{_YEAR}",
)
[_YEAR_LAST] = _forms(rf"(?P<a>\d\d|\d(?={_GAP}))(?P<mark>{_GAP}?)(?P<b>\d\d|(?<={_GAP})\d)(?P=mark){_YEAR}")
_MONTH_FORMS = _forms(
    rf"{_YEAR}[-._](?P<month>\d\d)",
    r"(?P<year>19[5-9]\d|2[01]\d\d)(?P<month>\d\d)(?:-\d{6})?",
    rf"{_YEAR}{_GAP}?{_MONTH}",
    rf"{_MONTH}{_GAP}?{_YEAR}",
)
[_YEAR_ALONE] = _forms(rf"(?<![A-Z]){_YEAR}(?:-(?:19|20|21)\d\d)?(?![A-Z])")
_NESTED_DAY = _forms(
    rf"(?<![^/=]){_YEAR}/(?:month=)?(?P<month>\d\d?)/(?:day=)?(?P<day>\d\d?)(?![^/_])",
    rf"(?<![^/=]){_YEAR}/(?P<ordinal>\d{{3}})(?![^/_])",
)
_NESTED_MONTH = _forms(rf"(?<![^/=]){_YEAR}/(?:month=)?(?P<month>\d\d?)(?![^/_])")
_RESOLUTION = re.compile(r"R?\d+k?m")


class Split(NamedTuple):
    date: Instant | None
    before: str
    after: str = ""

    @property
    def band(self) -> str:
        """`20240301_B04` and `ndvi_2021-06-01` each give one."""
        return self.before if not self.after or _RESOLUTION.fullmatch(self.after) else self.after


@lru_cache(maxsize=4096)
def split(name: str, day_first: bool | None = None, year_alone: bool = False) -> Split:
    forms = [*_DAYS, *[_YEAR_LAST] * (day_first is not None), *_MONTH_FORMS, *[_YEAR_ALONE] * year_alone]
    return _first(forms, name, bool(day_first))


def _first(forms: Sequence[re.Pattern[str]], name: str, day_first: bool = False) -> Split:
    for match in (match for form in forms for match in form.finditer(name)):
        with suppress(ValueError):
            date = _instant(match.groupdict(), day_first)
            return Split(date, name[: match.start()].strip("_-. /"), name[match.end() :].strip("_-. /"))
    return Split(None, name)


def _instant(fields: dict[str, str], day_first: bool) -> Instant:
    if "a" in fields:
        fields["day"], fields["month"] = (fields[key] for key in ("ab" if day_first else "ba"))
    if "name" in fields:
        fields["month"] = str([name[:3] for name in _MONTHS].index(fields["name"][:3].lower()) + 1)
    least = {"year": 1, "month": 1, "day": 1, "hour": 0, "minute": 0, "second": 0}
    moment = datetime(*(int(fields.get(key) or default) for key, default in least.items()))  # type: ignore[arg-type]
    moment += timedelta(days=int(fields.get("ordinal") or 1) - 1)
    if moment.year != int(fields["year"]):
        raise ValueError("that year has no such day")
    zone = (fields.get("zone") or "+0000").replace(":", "")
    return Instant.of(moment - timedelta(hours=int(zone[1:3]), minutes=int(zone[3:])))


def split_paths(paths: Sequence[tuple[str, ...]]) -> list[Split]:
    """For all files of a collection, each as its folders and its stem. Some spellings need them all."""
    day_first = _is_day_first({name for path in paths for name in path})
    found = [_split_path(path, day_first, False) for path in paths]
    # A year alone is a date only among other years, since it may be part of a product's name.
    yearly = {
        index: _split_path(paths[index], day_first, True) for index, each in enumerate(found) if not each.date
    }
    years = defaultdict(set)
    for each in yearly.values():
        years[each[1:]].add(each.date)
    if any(len(dates) > 1 for dates in years.values()):
        found = [yearly.get(index, each) for index, each in enumerate(found)]
    _check_alike(paths, found)
    return found


def _split_path(path: tuple[str, ...], day_first: bool | None, year_alone: bool) -> Split:
    own = split(path[-1], day_first, year_alone)
    if own.date or len(path) == 1:
        return own
    whole = "/".join(path)
    options = [_first(_NESTED_DAY, whole), *(split(name, day_first) for name in path[-2::-1])]
    options += [
        _first(_NESTED_MONTH, whole),
        *(split(name, None, True) for name in path[-2:0:-1] if year_alone),
    ]
    dated = next((each for each in options if each.date), None)
    if dated is None:
        return own
    # The stem is a band's name, less the day or month that it may start with.
    nested = dated in (options[0], options[len(path)])
    return Split(dated.date, dated.after.rpartition("/")[2] if nested else path[-1])


def _is_day_first(names: set[str]) -> bool | None:
    """In dates that end with the year. One day past the 12th settles it for all."""
    unread = sorted(name for name in names if _YEAR_LAST.search(name) and not _first(_DAYS, name).date)
    fitting = {
        first: {name for name in unread if _first([_YEAR_LAST], name, first).date} for first in (True, False)
    }
    if not (dated := fitting[True] | fitting[False]):
        return None
    readings = [first for first in fitting if fitting[first] == dated]
    differing = [name for name in sorted(dated) if split(name, True) != split(name, False)]
    if len(readings) == 1 or not differing:
        return readings[0]
    match = _YEAR_LAST.search(differing[0])
    mark = match["mark"] if match else ""
    raise _unclear(
        differing[0], "whether the day or the month comes first", _YEAR_LAST, f"%d{mark}%m{mark}%Y"
    )


def _check_alike(paths: Sequence[tuple[str, ...]], found: Sequence[Split]) -> None:
    """Six digits are a year and a month only if they are that in every name of their kind."""
    six = re.compile(r"(?<!\d)\d{6}(?!\d)")
    undated = {six.sub("", path[-1]) for path, each in zip(paths, found, strict=True) if not each.date}
    for path, each in zip(paths, found, strict=True) if undated else ():
        if each.date and six.search(path[-1]) and six.sub("", path[-1]) in undated:
            raise _unclear(path[-1], "how the six digits are a date", six, "%y%m%d")


def _unclear(name: str, doubt: str, form: re.Pattern[str], spelling: str) -> OpenEOError:
    before, *_, after = form.split(name, maxsplit=1)
    band = "{band}" if after.strip("_-. ") else ""
    pattern = f"{before}{{date:{spelling}}}{after[:1]}{band}" if band else f"{before}{{date:{spelling}}}"
    message = f"Names such as '{name}' do not say {doubt}. " + settings.line(f'pattern = "{pattern}"')
    return OpenEOError("FileContentInvalid", message)
