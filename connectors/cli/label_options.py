"""The flags for labels that come late, the same for every command."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from .sampler_options import Command

if TYPE_CHECKING:
    from stream_resample.late_labels.join import LabelJoin

    from ..files import LabelFile, ReadOptions
    from ..kafka import LabelTopic

# By the name that `LabelJoin` has for each.
_FLAGS: dict[str, dict[str, Any]] = {
    "key": {"metavar": "FIELD", "help": "The id that an event and its labels share."},
    "wait": {"metavar": "DURATION", "help": "How long a label may take, such as 30d or 12h."},
    "label_key": {"metavar": "FIELD", "help": "That id among the labels.  [default: --key]"},
    "label_time": {"metavar": "FIELD", "help": "When each label was given."},
    "as_of": {"metavar": "TIME", "help": "The labels are complete up to then."},
    "time_zone": {"metavar": "NAME", "help": "Of times without one, such as Europe/Paris."},
    "time_format": {"metavar": "FORMAT", "help": "Of dates like 01/02/2026, such as %d/%m/%Y."},
    "max_unmatched": {
        "type": click.FloatRange(0, 1),
        "metavar": "SHARE",
        "help": "Stop if more labels match nothing or are too late.  [default: 0.5]",
    },
}


@dataclasses.dataclass(frozen=True)
class LateLabels:
    """`source` is a file or a topic. `settings` lack only the sampler's `time`."""

    source: str
    settings: dict[str, Any]

    def join(self, time: Any) -> LabelJoin:
        from stream_resample.late_labels.join import LabelJoin

        return LabelJoin(time=time, **self.settings)

    def topic(self, time: Any) -> LabelTopic:
        from ..kafka import LabelTopic

        return LabelTopic(self.source, self.join(time))

    def file(self, time: Any, of_events: ReadOptions, *outputs: str | None) -> LabelFile:
        """It has its own format and delimiter, and shares the events' encoding."""
        from ..files import LabelFile, ReadOptions
        from ..files.opening import check_distinct

        check_distinct(self.source, *outputs)
        options = ReadOptions(encoding=of_events.encoding, missing=of_events.missing)
        return LabelFile(self.source, self.join(time), options)


def label_options(source: str) -> Callable[[Command], Command]:
    """Add `--labels` and its flags, and give the command `late`: `LateLabels` or None."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_labels(*args: Any, labels: str | None, **arguments: Any) -> Any:
            given = {name: value for name in _FLAGS if (value := arguments.pop(name)) is not None}
            if labels is None:
                if arguments.get("source"):
                    given.pop("time_format", None)  # a file's --time follows it too
                if given:
                    raise click.UsageError(f"{_flag(next(iter(given)))} needs --labels")
                return command(*args, late=None, **arguments)
            if lacking := [_flag(name) for name in ("key", "wait") if name not in given]:
                raise click.UsageError(f"--labels needs {' and '.join(lacking)}")
            if arguments.get("default_label") is not None:
                given["default"] = arguments["default_label"]
            late = LateLabels(labels, given | {"label": arguments["label"]})
            return command(*args, late=late, **arguments)

        decorated: Command = with_labels
        for name, how in reversed(_FLAGS.items()):
            decorated = click.option(_flag(name), **how)(decorated)
        text = "Late labels, such as chargebacks, to join to the events."
        return click.option("--labels", metavar=source, help=text)(decorated)

    return decorate


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
