"""`Sampler`, the public interface, and the two things that it can be: a method or a chain."""

from __future__ import annotations

import copy
import dataclasses
import functools
import os
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from river import base

from stream_resample import storage
from stream_resample.engine.engine import Engine
from stream_resample.engine.plan import Plan
from stream_resample.flow.finished import DataSet
from stream_resample.flow.flow import ChainFlow, Flow
from stream_resample.flow.report import Counts, FieldUse, counts_of, fields_of
from stream_resample.sample import Batch, Sample
from stream_resample.samplers.options import Options
from stream_resample.storage import state

if TYPE_CHECKING:
    from stream_resample.samplers.chain import Chain


class Sampler(Options, base.Base):
    """Resamples a stream of labelled events.

    Parameters
    ----------
    window
        How many recent events can be neighbours. Also the horizon of class rates.
    minority_window
        How many events of each minority class stay available however old, for the methods that
        measure against the minority.
    lookahead
        Hold an event until this many more have arrived, so that they can be its neighbours.
    max_age, time
        Also leave out neighbours more than `max_age` older than the event, by the field `time`.
        In seconds, or in the field's own unit if it is a number.
    unlabelled
        Labels that mean "not known", besides missing ones. Such events are skipped and counted.
    minority
        The label, or labels, never to drop. Inferred from long-run counts by default.
    scale
        Standardise numbers from the stream itself, for distances only.
    features, ignore, categorical
        Which fields enter the distance, and which are categories. Inferred from their values by
        default; `fields` shows the result.
    seed
        Makes the output repeatable.
    """

    def resample_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> Sequence[Sample]:
        """Take one event, and return those that are emitted now: none, one or several."""
        return self._flow.resample_one(x, y, w)

    def resample_many(self, X: Any, y: Any, w: Any = None) -> Batch:
        """Take the next events of the stream, as an array, a data frame or a list of dicts."""
        return self._flow.resample_many(X, y, w)

    def flush(self) -> Batch:
        """Judge the events that are held for lookahead. The stream may go on afterwards."""
        return self._flow.flush()

    def fit_resample(self, X: Any, y: Any, w: Any = None) -> tuple[Any, Any]:
        """Resample a finished data set, as imbalanced-learn does, leaving the live stream alone.

        Rows stay in their order, with synthetic ones last. The whole `Batch` is left in `batch_`,
        the use of each field in `fields_`, and the count of fallbacks in `fallbacks_`.
        """
        data = DataSet.read(self, X, y, w)
        one_sided = data.protected.all()
        data = data.keeping(data.minority_rows, shift=0.0) if one_sided else self._finish(data)
        self.batch_, self.fields_ = data.batch, fields_of(data.reader, data.streams)
        self.fallbacks_ = sum(stream.fallbacks for stream in data.streams)
        return self.batch_.X, self.batch_.y

    @property
    def counts(self) -> Counts:
        return counts_of(self._flow)

    @property
    def fields(self) -> dict[Hashable, FieldUse]:
        """How each field enters the distance, as of the last revision."""
        streams = [stage.engine.stream for stage in self._flow.stages if stage.measures]
        return fields_of(self._flow.reader, streams)

    @property
    def reads_features(self) -> bool:
        """False if the verdicts depend on the labels alone."""
        plans = [stage.engine.plan for stage in self._flow.stages]
        return any(plan.neighbours or plan.hint for plan in plans)

    @property
    def pending_indexes(self) -> set[int]:
        """The events that wait for a verdict."""
        pending = (stage.pending() for stage in self._flow.stages)
        return {index for batch in pending for index in batch.index[~batch.synthetic].tolist()}

    @property
    def held_indexes(self) -> set[int]:
        """The events whose index may still be emitted: those pending, and possible parents."""
        held = (stage.held.as_batch(stage.engine.held_positions()) for stage in self._flow.stages)
        return {index for batch in held for index in batch.index.tolist()}

    @property
    def settings(self) -> dict[str, Any]:
        """The class name and every option, as plain values."""
        return {"sampler": type(self).__name__} | {
            name: _plain(value) for name, value in self._options().items()
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state atomically. `stream_resample.load` reads it back."""
        storage.save(self, path)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        fresh = super().clone(new_params)
        if include_attributes:
            state.restore(fresh._flow, copy.deepcopy(state.capture(self._flow)))
        return fresh

    def __or__(self, other: Sampler) -> Chain:
        from stream_resample.samplers.chain import Chain

        return Chain(steps=(self, other)) if isinstance(other, Sampler) else NotImplemented

    def __repr__(self) -> str:
        changed = (f"{name}={value!r}" for name, value in self._changed_options().items())
        return f"{type(self).__name__}({', '.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        return {
            "options": self._options(),
            "format": storage.FORMAT_VERSION,
            "state": state.capture(self._flow),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.__init__(**saved["options"])  # type: ignore[misc]
        storage.check_version(saved["format"])
        state.restore(self._flow, saved["state"])

    def _options(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def _changed_options(self) -> dict[str, Any]:
        fields = self.__dataclass_fields__
        return {n: value for n, value in self._options().items() if value != fields[n].default}

    @functools.cached_property
    def _flow(self) -> Flow:
        methods = self._methods()
        kind = Flow if len(methods) == 1 else ChainFlow
        return kind(methods[0], [method._engine() for method in methods])

    def _methods(self) -> list[Method]:
        """The methods that a stream passes through. They agree on the stream's own options."""
        raise NotImplementedError

    def _finish(self, data: DataSet) -> DataSet:
        raise NotImplementedError


class Method(Sampler):
    """A single rule. A subclass declares its options and fills in `_plan`."""

    def _plan(self) -> Plan:
        raise NotImplementedError

    def _methods(self) -> list[Method]:
        return [self]

    def _engine(self, finished: int = 0) -> Engine:
        return Engine(self._plan(), self, getattr(self, "majority_per_minority", 1.0), finished)

    def _finish(self, data: DataSet) -> DataSet:
        return data.keeping(data.judge(self).kept)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.settings if isinstance(value, Sampler) else value
