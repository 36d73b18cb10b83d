"""Times in each source's own spelling, as whole microseconds since 1970, so that ties are exact."""

import datetime as dt
import functools
import re
import zoneinfo
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from stream_resample.errors import SettingsError
from stream_resample.events.values import is_missing, shown

DateOrder = Literal["dmy", "mdy"]
Times = NDArray[np.int64]

SECOND = 1_000_000
NEVER = -(2**62)  # before every time

_EPOCH = dt.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=dt.UTC)
_UTC = ("UTC", "GMT")
_TICK = dt.timedelta(microseconds=1)
# Unix times from 1973 to 5138 show their unit by their size: below each bound, it has this length.
_UNITS = ((10**11, SECOND), (10**14, 1000), (10**17, 1))
_NUMBER = re.compile(r"-?\d+(?:[.,]\d*)?", re.ASCII).fullmatch
_DATE_AND_TIME = re.compile(
    r"(?P<date>.*?\d)(?:,?[ T]+(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r"\s*(?P<half>[AaPp][Mm])?\s*(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
).fullmatch
_EITHER_ORDER = re.compile(r"(\d\d?)[-/](\d\d?)[-/]\d\d", re.ASCII).match
_LAYOUTS = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "any": ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y"),
}


class TimeReader:
    """Reads one source's times, and notes in `zoned` whether they have had a zone, or lacked one.

    Those that lack one are in `zone`, or UTC. `date_order` is for a source whose own dates do not
    show whether 01/02/2026 is in January or February.
    """

    def __init__(self, zone: str | None = None, date_order: DateOrder | None = None) -> None:
        try:
            self.zone = zoneinfo.ZoneInfo(zone) if zone else None
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            raise SettingsError(f"{zone!r} is no time zone such as UTC or Europe/Paris") from None
        if date_order not in (None, "dmy", "mdy"):
            raise SettingsError(f"date_order is 'dmy' or 'mdy', not {date_order!r}")
        self._given_order = date_order
        self._has_relied_on_given_order = False
        self.shown_order: DateOrder | None = None
        self.zoned: set[bool] = set()

    def study(self, values: Iterable[Any]) -> None:
        """Look ahead for a date that shows the order of day and month."""
        for value in values:
            if self.shown_order:
                return
            if isinstance(value, str) and (match := _EITHER_ORDER(value.strip())):
                first, second = (int(number) > 12 for number in match.groups())
                self.shown_order = None if first == second else "dmy" if first else "mdy"

    def read(self, value: Any) -> int:
        """A ValueError says why a value is no time."""
        if type(value) in (int, float) and abs(value) < 2**63:
            return _from_unix(value)
        if isinstance(value, str):
            return self._from_text(value.strip())
        if is_missing(value):
            raise ValueError("the time is missing")
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        if isinstance(value, dt.datetime):
            return self._from_datetime(value)
        return self._from_text(str(value))

    def read_many(self, values: Sequence[Any]) -> Times:
        kinds = set(map(type, values))
        if kinds <= {int, float} and (times := from_unix(np.array(values))) is not None:
            return times
        if kinds == {str} and min(map(len, values)) > len("20260101") and values[0][4] == "-":
            with suppress(ValueError, TypeError):
                return self._from_datetimes(list(map(dt.datetime.fromisoformat, values)))
        self.study(values)
        return np.fromiter(map(self.read, values), np.int64, len(values))

    def _from_datetime(self, moment: dt.datetime) -> int:
        self.zoned.add(moment.tzinfo is not None)
        if moment.tzinfo is None:
            if self.zone is None:
                return (moment - _EPOCH) // _TICK
            moment = moment.replace(tzinfo=self.zone)
        return (moment - _UTC_EPOCH) // _TICK

    def _from_datetimes(self, moments: list[dt.datetime]) -> Times:
        """Raises a TypeError unless all have a zone, or none has."""
        first, zoned = self._from_datetime(moments[0]), moments[0].tzinfo is not None
        if self.zone and not zoned:
            return np.fromiter(map(self._from_datetime, moments), np.int64, len(moments))
        start = moments[0]
        seconds = np.array([(moment - start).total_seconds() for moment in moments])
        times: Times = first + np.rint(seconds * SECOND).astype(np.int64)
        return times

    def _from_text(self, text: str) -> int:
        if _NUMBER(text) and len(text) < 30:
            number = int(text) if text.isdecimal() else float(text.replace(",", "."))
            if abs(number) < 2**63:
                return _from_unix(number)
        try:
            return self._from_datetime(dt.datetime.fromisoformat(text))
        except ValueError:
            pass
        if match := _DATE_AND_TIME(text):
            date = _date(match["date"], self._order_of(match["date"]))
            if date and (clock := _clock(*match.group("clock", "half", "zone"))):
                return self._from_datetime(dt.datetime.combine(date, clock))
        if is_missing(text):
            raise ValueError("the time is missing")
        raise ValueError(f"{shown(text)} is not a date, a time or a Unix time")

    def _order_of(self, date: str) -> DateOrder:
        if not (match := _EITHER_ORDER(date)):
            return "dmy"  # as in 01.02.2026
        self.study([date])
        order = self.shown_order or self._given_order
        if self._has_relied_on_given_order and order != self._given_order:
            raise SettingsError(
                f"earlier dates were read as {self._given_order}, but later ones of that source "
                f"are {order}; pass --date-order {order}"
            )
        self._has_relied_on_given_order |= bool(order) and not self.shown_order
        if order is None and int(match[1]) != int(match[2]):
            raise SettingsError(
                f"the date {date!r} may have the day or the month first; "
                "pass --date-order dmy or --date-order mdy"
            )
        return order or "dmy"


def time_text(time: int) -> str:
    """In UTC, to the second."""
    return str(np.datetime64(time // SECOND, "s")).replace("T", " ")


def _from_unix(number: float) -> int:
    for bound, length in _UNITS:
        if abs(number) < bound:
            return round(number * length)
    return int(number // 1000)


def from_unix(numbers: NDArray[Any]) -> Times | None:
    """None unless they are all seconds, all milliseconds or all microseconds."""
    if len(numbers) and numbers.dtype.kind in "if":
        numbers = numbers.astype(np.int64 if numbers.dtype.kind == "i" else float, copy=False)
        least, most, floor = numbers.min(), numbers.max(), -_UNITS[0][0]
        for bound, length in _UNITS:
            if floor <= least and most < bound:
                times: Times = numbers * length
                return times if times.dtype == np.int64 else np.rint(times).astype(np.int64)
            floor = bound
    return None


@functools.lru_cache(maxsize=4096)
def _date(text: str, order: DateOrder) -> dt.date | None:
    spaced = re.sub(r"[-/., ]+", " ", text)
    for layout in (*_LAYOUTS["any"], *_LAYOUTS[order]):
        with suppress(ValueError):
            return dt.datetime.strptime(spaced, layout).date()
    return None


def _clock(clock: str | None, half: str | None, zone: str | None) -> dt.time | None:
    hours, _, rest = (clock or "0:00").partition(":")
    hour = int(hours) % 12 + 12 * (half.lower() == "pm") if half else int(hours)
    try:
        return dt.time.fromisoformat(f"{hour:02}:{rest}{'Z' if zone in _UTC else zone or ''}")
    except ValueError:
        return None
