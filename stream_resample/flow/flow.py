"""A live stream through one method or several in a row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_resample.engine.compiled import entry_point
from stream_resample.engine.structs import Array, enlarged
from stream_resample.engine.tally import count_until_roles_change, new_tally
from stream_resample.errors import BadEventError
from stream_resample.features.labels import Labels, checked_weight
from stream_resample.features.reader import Reader
from stream_resample.features.readings import Readings
from stream_resample.features.values import shown
from stream_resample.flow.intake import take_in
from stream_resample.flow.stage import Stage
from stream_resample.sample import Batch, Sample

if TYPE_CHECKING:
    from stream_resample.engine.engine import Engine
    from stream_resample.samplers.options import Options

_NO_ROWS = np.zeros(0, np.int64)


class Flow:
    """A single method, whose own tally counts the classes and infers their roles."""

    def __init__(self, options: Options, engines: Sequence[Engine]) -> None:
        self.options = options
        self.labels = Labels(options.minority or (), options.unlabelled or ())
        self.reader = Reader(options, sum(engine.events_held for engine in engines))
        self.stages = [Stage(engine, self.reader) for engine in engines]
        self.measures = any(stage.measures for stage in self.stages)
        self.tally = self.stages[0].tally if len(engines) == 1 else new_tally(1)
        self.tally.infers_roles = options.minority is None
        self.next_index = 0
        self.blank = Batch.of([])  # no events, in the containers last used
        self._codes = self.labels.codes
        self._push_one = self.stages[0].push_one
        alone = len(engines) == 1 and self.stages[0].only_counts
        self._counting_stage = self.stages[0] if alone else None
        self._tilted = [stage for stage in self.stages if stage.engine.plan.tilt is not None]
        self._width = 0

    def resample_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> Sequence[Sample]:
        try:
            code = self._codes[y]
        except (KeyError, TypeError):
            return self._resample_new_label(x, y, w)
        if type(x) is not dict:
            x = _as_mapping(x)
        if type(w) is not float or w != 1.0:
            w = checked_weight(w)
        index, stage = self.next_index, self._counting_stage
        if stage is None:
            samples = self._push_one(x, y, code, index, w)
        else:  # `push_one` in place: that call alone would be a third of the cost
            stage.codes[0] = code
            samples = stage.emitted(1, Sample(x, y, index, w)) if stage.run(1) else ()
        self.next_index = index + 1
        return samples

    def resample_many(self, X: Any, y: Any, w: Any) -> Batch:
        reader = self.reader if self.measures else None
        chunk = take_in(X, y, w, self.labels, reader, self.next_index)
        self.catch_up()
        output = self._push_many(chunk.batch, chunk.codes, chunk.readings)
        self.next_index += len(chunk.batch) + chunk.unlabelled
        self.blank = output.take(_NO_ROWS) if len(output) else output
        return output

    def flush(self) -> Batch:
        output = self.blank
        for stage in self.stages:
            output = stage.push_many(output, self.labels.encode(output.labels)[0])
            if stage.tally.judged < stage.tally.arrived:
                output = stage.drain().after(output)
        return output

    def tilts(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """By majority label, the log of its keep probability at `x` over its mean one."""
        if not self._tilted:
            return {}
        tilt = sum(stage.tilt(x) for stage in self._tilted)
        protected = self.tally.classes["minority"].tolist()
        return {label: tilt for label, code in self._codes.items() if not protected[code]}

    def catch_up(self) -> None:
        """Make room for the classes and fields that have been admitted since the last call."""
        known, classes = len(self.tally.classes), len(self._codes)
        if (known, self._width) == (classes, len(self.reader.names)):
            return
        self._width = len(self.reader.names)
        for stage in self.stages:
            stage.reserve(classes)
        self.tally.classes = enlarged(self.tally.classes, (classes,))
        for label, code in list(self._codes.items())[known:]:
            protected = self.tally.infers_roles or self.labels.is_named_minority(label)
            self.tally.classes["minority"][code] = protected
        for stage in self.stages:
            stage.tally.classes["rank"] = self.labels.ranks()
            stage.tally.classes["minority"] = self.tally.classes["minority"]

    def _push_many(self, batch: Batch, codes: Array, readings: Readings | None) -> Batch:
        return self.stages[0].push_many(batch, codes, readings)

    def _resample_new_label(self, x: Mapping[Any, Any], y: Any, w: float) -> Sequence[Sample]:
        checked_weight(w)
        if self.labels.is_unlabelled(y):
            self.next_index += 1
            return ()
        self.labels.check_room([y])
        x = _as_mapping(x)
        self._check_fields(x)
        self.labels.add([y])
        self.catch_up()
        return self.resample_one(x, y, w)

    def _check_fields(self, x: Mapping[Any, Any]) -> None:
        if self.measures:
            if self.options.time is not None:
                self.reader.time_of(x)
            self.reader.read_one(x)


class ChainFlow(Flow):
    """Several methods. Roles are inferred once, from the input, and copied to every stage."""

    def __init__(self, options: Options, engines: Sequence[Engine]) -> None:
        super().__init__(options, engines)
        self._push_one = self._push_one_through_stages  # type: ignore[assignment]
        self._one_code = np.zeros(1, np.int32)
        self._count = entry_point(count_until_roles_change, self.tally, self._one_code)

    def flush(self) -> Batch:
        return self._counted(super().flush())

    def _push_one_through_stages(
        self, x: Mapping[Any, Any], y: Any, code: int, index: int, weight: float
    ) -> Sequence[Sample]:
        # A later stage must not be the first to find fault with an event.
        self._check_fields(x)
        self.catch_up()
        samples = [Sample(x, y, index, weight)]
        for stage in self.stages:
            arrivals, samples = samples, []
            for s in arrivals:
                samples += stage.push_one(
                    s.x,
                    s.y,
                    self._codes[s.y],
                    s.index,
                    s.base_weight,
                    s.keep_probability,
                    s.log_odds_shift,
                    s.parents,
                )
        for sample in samples:
            outcome = "synthetic" if sample.parents else "kept"
            self.tally.classes[outcome][self._codes[sample.y]] += 1
        self._one_code[0] = code
        self._count(int(self.tally), self._one_code)
        self._share_roles()
        return samples

    def _push_many(self, batch: Batch, codes: Array, readings: Readings | None) -> Batch:
        output, start = None, 0
        while output is None or start < len(codes):
            stop = start + self._count(int(self.tally), codes[start:])
            whole = stop - start == len(codes)
            part = batch if whole else batch.take(np.arange(start, stop))
            part_readings = readings and readings.take(slice(start, stop))
            part = self.stages[0].push_many(part, codes[start:stop], part_readings)
            for stage in self.stages[1:]:
                part = stage.push_many(part, self.labels.encode(part.labels)[0])
            self._share_roles()
            output, start = part if output is None else part.after(output), stop
        return self._counted(output)

    def _share_roles(self) -> None:
        if self.stages[0].tally.role_changes != self.tally.role_changes:
            for stage in self.stages:
                stage.tally.role_changes = self.tally.role_changes
                stage.tally.classes["minority"] = self.tally.classes["minority"]

    def _counted(self, output: Batch) -> Batch:
        classes, codes = self.tally.classes, self.labels.encode(output.labels)[0]
        synthetic = output.synthetic
        classes["kept"] += np.bincount(codes[~synthetic], minlength=len(classes))
        classes["synthetic"] += np.bincount(codes[synthetic], minlength=len(classes))
        return output


def _as_mapping(x: Any) -> Mapping[Any, Any]:
    if isinstance(x, Mapping):
        return x
    if isinstance(x, list | tuple | np.ndarray):
        return dict(enumerate(x.tolist() if isinstance(x, np.ndarray) else x))
    if hasattr(x, "to_dict"):  # a row of a pandas frame
        return dict(x.to_dict())
    raise BadEventError("x", f"{shown(x)} is not a dict of features")
