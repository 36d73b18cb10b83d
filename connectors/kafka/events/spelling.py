"""Catches a mistyped field name. One in `ignore` would let a leak of the label through."""

import difflib
from collections.abc import Collection

from stream_resample.errors import SettingsError
from stream_resample.options import Options

LIKENESS = 0.85


class SpellingCheck:
    """A field may be rare, so being absent is no error. Being absent beside a near twin is."""

    def __init__(self, options: Options | None) -> None:
        groups = (options.features, options.ignore, options.categorical) if options else ()
        self._named = {str(name) for group in groups for name in group or ()}
        if options and options.time is not None:
            self._named.add(str(options.time))
        self._ignored = options.field_choice.ignore.given if options else ()
        self.unseen = set(self._named)
        self._first_fields: Collection[str] = ()

    def note(self, fields: Collection[str]) -> None:
        self._first_fields = self._first_fields or list(fields)
        self.unseen = {name for name in self.unseen if name not in fields}

    def check(self) -> None:
        """For a new group's first commit only, so that it can never stop an established one."""
        others = {field.lower(): field for field in self._first_fields if field not in self._named}
        for name in sorted(self.unseen):
            inner = [field for field in others.values() if field.startswith(f"{name}.")]
            if inner and name not in self._ignored:
                raise SettingsError(f"{name!r} is an object; name its fields, such as {inner[0]!r}")
            if twins := difflib.get_close_matches(name.lower(), others, 1, LIKENESS):
                raise SettingsError(
                    f"no event has a field {name!r}; did you mean {others[twins[0]]!r}?"
                )
