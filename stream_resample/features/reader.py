"""Events to raw rows: one float64 for each field that may enter the distance."""

from __future__ import annotations

import contextlib
import math
import operator
import struct
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stream_resample.errors import BadEventError, LimitError
from stream_resample.features.values import (
    Kind,
    cached_category_number,
    category_number,
    kind_of,
    seconds,
    shown,
)
from stream_resample.methods import suggestion

if TYPE_CHECKING:
    from stream_resample.samplers.options import Options

MAX_FIELDS = 2000
MAX_WINDOW_BYTES = 8 * 2**30
_BYTES_PER_VALUE = 12  # a float64 raw value and a float32 coordinate


class Reader:
    """Gives each field a column when its first value arrives. A failed read changes nothing."""

    def __init__(self, options: Options, events_held: int = 0) -> None:
        self.options = options
        self.kinds: dict[Hashable, Kind] = {}  # of every field that the options let in
        self._events_held = events_held
        self._index_fields()

    def restore(self, kinds: dict[Hashable, Kind]) -> None:
        self.kinds = kinds
        self._index_fields()

    def read_one(self, x: Mapping[Any, Any], admit: bool = True) -> bytes:
        """The raw row of an event. Without `admit`, new fields are passed over."""
        if len(x) == self._usual_length:
            try:
                self._get_unread(x)
                values = self._get_read(x)
                if self._category_columns:
                    values = list(values)
                    for column in self._category_columns:
                        values[column] = cached_category_number(values[column])
                return self._pack(*values)
            except (KeyError, TypeError, OverflowError, struct.error):
                pass  # an unusual event: take it value by value
        return self._read_unusual(x, admit)

    def time_of(self, x: Mapping[Any, Any]) -> float:
        value = x.get(self.options.time)
        try:
            return seconds(value)
        except (TypeError, ValueError):
            cause = f"{shown(value)} is not a number, a datetime or an ISO 8601 time"
            raise BadEventError(self.options.time, cause) from None

    def _read_unusual(self, x: Mapping[Any, Any], admit: bool) -> bytes:
        with self.all_or_nothing():
            if admit:
                self.check_names(x, is_table=False)
            if admit and not x.keys() <= self.kinds.keys():
                unknown = (
                    name for name in x if name not in self.kinds and self.options.reads(name)
                )
                self.admit_fields({name: kind_of(x[name]) for name in unknown}, x)
            values = [math.nan] * len(self.names)
            for name, value in x.items():
                if (column := self.columns.get(name)) is not None:
                    values[column] = value if type(value) is float else self.number_of(name, value)
        if admit and x.keys() >= self.columns.keys():
            unread = [name for name in x if name not in self.columns]
            # A field that is only ever missing so far must still be watched for its first value.
            if all(name in self.kinds or not self.options.reads(name) for name in unread):
                self._usual_length, self._get_unread = len(x), _getter(unread)
        return self._pack(*values)

    def number_of(self, name: Hashable, value: Any) -> float:
        kind = kind_of(value)
        if kind is None:
            return math.nan
        if name in self.categories and kind is not Kind.NESTED:
            return category_number(value)
        if kind is self.kinds[name] or kind is Kind.NUMBER:
            return seconds(value)
        way_out = "`categorical` or `ignore`" if kind is Kind.TEXT else "`ignore`"
        held = "category" if name in self.categories else self.kinds[name].name.lower()
        raise BadEventError(
            name,
            f"{shown(value)} is not a {held}, as the field's earlier values were; "
            f"if that is no mistake, name the field in {way_out}",
        )

    def check_names(self, present: Collection[Any], is_table: bool) -> None:
        """Refuse a mistyped `features` or `time`. A single event may simply lack the field."""
        options = self.options
        if self.kinds:  # later on, fields may come and go
            return
        for option, names in (("features", options.features), ("time", (options.time,))):
            if names and names[0] is not None and set(names).isdisjoint(present):
                hint = suggestion(str(names[0]), list(map(str, present)))
                if is_table or hint.startswith("did you mean"):
                    raise BadEventError(names[0], f"is named in {option} but is not there; {hint}")

    def admit_fields(
        self, first_kinds: dict[Hashable, Kind | None], event: Mapping[Any, Any]
    ) -> None:
        new = {name: kind for name, kind in first_kinds.items() if kind is not None}
        if new and sum(map(self.options.reads, event)) > MAX_FIELDS:
            raise LimitError(
                f"events may have {MAX_FIELDS:,} fields at most; choose some with `features`"
            )
        # Field names that never stop coming, such as one-hot ids, must not fill the memory.
        new = dict(list(new.items())[: MAX_FIELDS - len(self.kinds)])
        if not new:
            return
        self.restore(self.kinds | new)
        needed = self._events_held * len(self.names) * _BYTES_PER_VALUE
        if needed > MAX_WINDOW_BYTES:
            raise LimitError(
                f"a window of {self._events_held:,} events with {len(self.names):,} fields needs "
                f"{needed / 2**30:.0f} GiB, and the limit is {MAX_WINDOW_BYTES // 2**30}; "
                "lower `window` or choose fewer `features`"
            )

    @contextlib.contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        kinds = self.kinds
        try:
            yield
        except BaseException:
            self.restore(kinds)
            raise

    def _index_fields(self) -> None:
        named = self.options.named_features | self.options.named_categories
        self.names = [
            name
            for name, kind in self.kinds.items()
            if kind <= Kind.TEXT or (kind is Kind.TIME and name in named)
        ]
        self.columns = {name: column for column, name in enumerate(self.names)}
        self.categories = frozenset(
            name
            for name in self.names
            if self.kinds[name] is Kind.TEXT or name in self.options.named_categories
        )
        self.unblendable = self.categories | {n for n in self.names if self.kinds[n] is Kind.TIME}
        self._category_columns = [self.columns[name] for name in self.categories]
        self._pack = struct.Struct(f"{len(self.names)}d").pack
        self._get_read = _getter(self.names)
        self._usual_length, self._get_unread = -1, _getter([])


def _getter(names: Sequence[Hashable]) -> Callable[[Any], Any]:
    """`operator.itemgetter`, but it returns a sequence for any number of names."""
    if len(names) > 1:
        return operator.itemgetter(*names)
    return (lambda x: (x[names[0]],)) if names else (lambda x: ())
