"""Stream a file through a sampler, and read it again if its order would ruin the sample."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from stream_resample.selection.order import LabelOrder

from .chunk import FileError, Format, ReadOptions
from .events import EventReader, OnBadRow
from .interleaving import interleaved
from .label_file import LabelFile, find_labelled
from .lake import Input, Outputs, is_pipe
from .listing import Sources
from .opening import Location, format_of, is_special
from .output import open_writer
from .reading import open_events, open_rejects
from .roles import Roles
from .rows import Events
from .run import Run
from .summary import Order, Summary

if TYPE_CHECKING:
    from stream_resample.late_labels.join import LabelJoin
    from stream_resample.samplers.base import Sampler

OnProgress = Callable[[int, float | None], None]


def resample_file(
    sampler: Sampler,
    source: Sources,
    destination: Location,
    *,
    label: str,
    weight: str | None = None,
    default_label: Any = None,
    labels: LabelFile | None = None,
    options: ReadOptions | None = None,
    output_format: Format | None = None,
    rejects: Location | None = None,
    prefix: str = "_",
    on_progress: OnProgress | None = None,
    also_written: Outputs = (),
) -> Summary:
    """Write what `sampler` keeps or makes of `source`, and flush it. `-` is stdin or stdout.

    A bad row raises `FileError`, or goes to `rejects`. Files appear only if the whole run
    succeeds. `on_progress` gets the rows read so far, and the share of the file if that is known.
    With `labels`, only mature events are sampled, and `label` names the column that is added.
    `also_written` are files of the caller's, which must not be taken for input either.
    """
    options, outputs = options or ReadOptions(), [destination, rejects, *also_written]
    if sampler.held_indexes:
        raise FileError("the sampler holds events from before this file; use its clone()")
    events, join = find_labelled(source, label, options, labels, outputs)
    job = _Job(
        sampler,
        events,
        destination,
        Roles.of(sampler, label, weight, default_label),
        options,
        output_format or format_of(destination),
        rejects,
        prefix,
        on_progress,
        is_first_input=sampler.is_fresh,
        join=join,
    )
    order, before = LabelOrder(sampler), sampler.snapshot()
    if sampler.needs_sizes:
        if is_pipe(events):
            raise FileError("size needs the rows counted first, and a pipe cannot be read twice")
        job.count(order, reads_features=rejects is not None)
        order.check()
        sampler.trust_sizes(dict(zip(order.labels.names, order.sizes.tolist(), strict=True)))
    elif not is_pipe(events) and any(map(is_special, filter(None, [destination, rejects]))):
        job.count(order)  # what has gone into a pipe cannot be taken back
    else:
        # Nearly every file can be sampled in its order, so it is counted on the way.
        try:
            return job.run(order, Order.AS_GIVEN, counts=True)
        except _OrderMatters:
            sampler.restore(before)
    return job.run(order, job.treatment(order), counts=False)


class _OrderMatters(Exception):
    """Ends the first reading, so that its output is thrown away."""


@dataclasses.dataclass(frozen=True)
class _Job:
    sampler: Sampler
    source: Input
    destination: Location
    roles: Roles
    options: ReadOptions
    output_format: Format | None
    rejects: Location | None
    prefix: str
    on_progress: OnProgress | None
    is_first_input: bool
    join: LabelJoin | None

    def count(self, order: LabelOrder, reads_features: bool = False) -> None:
        """With `reads_features`, rows that will be rejected for one are not counted."""
        roles = self.roles
        if not reads_features:
            roles = dataclasses.replace(roles, reads_features=False)
        with open_events(self.source, roles, self.options, lambda bad: None, self.join) as reader:
            for events in reader:
                order.add(events.labels)

    def treatment(self, order: LabelOrder) -> Order:
        order.check()
        if order.is_grouped:
            return Order.INTERLEAVED
        counts_matter = order.misleads_roles or (order.hides_roles and not is_pipe(self.source))
        return Order.COUNTED if counts_matter and self.is_first_input else Order.AS_GIVEN

    def run(self, order: LabelOrder, treatment: Order, counts: bool) -> Summary:
        sampler, knows_roles = self.sampler, treatment is not Order.AS_GIVEN and self.is_first_input
        sampler.trust_counts(order.majority if knows_roles else None)
        with ExitStack() as stack:
            reader = stack.enter_context(
                self._open(stack.enter_context(open_rejects(self.rejects)))
            )
            format = self.output_format or reader.reader.format
            output = stack.enter_context(open_writer(self.destination, format, reader))
            chunks = iter(reader)
            if treatment is Order.INTERLEAVED:
                second = stack.enter_context(self._open(lambda bad: None))
                chunks = interleaved(reader, second, order)
            run = Run(sampler, reader, output, self.prefix)
            for events in self._reporting(chunks, reader):
                if counts:
                    order.add(events.labels)
                run.feed(events)
            run.finish()
            if counts and self.treatment(order) is not treatment:
                raise _cannot_read_twice(order) if is_pipe(self.source) else _OrderMatters
            if sampler.reads_features and not reader.has_features and len(order.sizes) > 1:
                raise FileError(
                    "no column can enter a distance, as dates and lists do not; use --method random"
                )
        return Summary.of(sampler, reader, run.rows_written, treatment, self.source)

    def _open(self, on_bad_row: OnBadRow | None) -> Any:
        return open_events(self.source, self.roles, self.options, on_bad_row, self.join)

    def _reporting(self, chunks: Iterable[Events], reader: EventReader) -> Iterator[Events]:
        for events in chunks:
            yield events
            if self.on_progress:
                self.on_progress(reader.rows_read, reader.reader.share_read())


def _cannot_read_twice(order: LabelOrder) -> FileError:
    cause = "is grouped by label" if order.is_grouped else "opens with mostly the minority"
    return FileError(
        f"the input {cause}, so it must be read twice, and a pipe cannot be; "
        "save it to a file, or sort it by time"
    )
