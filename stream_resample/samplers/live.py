"""A sampler's live stream, and what wrappers and connectors may ask of it or tell it."""

import functools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from stream_resample.events.labels import UNLABELLED
from stream_resample.pipeline.chain import ChainPipeline
from stream_resample.pipeline.counting import CountingPipeline, RepeatingPipeline
from stream_resample.pipeline.engine import Engine
from stream_resample.pipeline.online import Pipeline
from stream_resample.sample import Sample
from stream_resample.samplers.conventions import Parameters


class LiveStream(Parameters):
    repeats_after = None
    """If not None, a quick `resample_one(x, y)` for a sampler that keeps and repeats events.

    It returns the earlier events to repeat, which must not be changed, or None if it did nothing.
    """

    @property
    def reads_features(self) -> bool:
        """False if the verdicts depend on the labels alone."""
        specs = [stage.engine.spec for stage in self._pipeline.stages]
        return any(spec.encodes or spec.reads_one_number for spec in specs)

    @property
    def synthesises(self) -> bool:
        """Whether it makes events of its own."""
        return any(stage.engine.spec.grow for stage in self._pipeline.stages)

    @property
    def is_fresh(self) -> bool:
        """Whether the live stream has had no event."""
        return "_pipeline" not in vars(self) or not self._pipeline.next_index

    @property
    def needs_sizes(self) -> bool:
        """Whether it has a `size`, so that its input must be counted first."""
        return any(stage.engine.budget.size for stage in self._pipeline.stages)

    @property
    def pending(self) -> list[Sample]:
        """The real events that wait for a verdict, in the order of their arrival."""
        with self._pipeline.exclusive():
            stages = reversed(self._pipeline.stages)
            return [each for stage in stages for each in stage.pending() if not each.synthetic]

    @property
    def pending_indexes(self) -> set[int]:
        return {sample.index for sample in self.pending}

    @property
    def held_indexes(self) -> set[int]:
        """The events whose index may still be emitted: those pending, and possible parents."""
        with self._pipeline.exclusive():
            held = (s.held.as_batch(s.engine.held_positions()) for s in self._pipeline.stages)
            return {index for batch in held for index in batch.index.tolist()}

    def class_of(self, label: Any) -> Any:
        """The spelling by which a label's class goes, or None if the label means unlabelled."""
        labels = self._pipeline.labels
        code = labels.code_of(label)
        return label if code is None else None if code == UNLABELLED else labels.names[code]

    def log_rate_ratios(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """By majority class, the log of its keep probability at `x` over its mean one.

        Empty if the probability does not depend on `x`. Changes no state.
        """
        return self._pipeline.log_rate_ratios(x)

    def checked_events(self, X: Any, y: Any, w: Any = None) -> Iterator[tuple[Any, Any, float]]:
        """A chunk as arguments for `resample_one`. If any event is bad, raises at once."""
        return self._pipeline.checked_events(X, y, w)

    def trust_counts(self, majority: Hashable | None = None) -> None:
        """For finished input, whose labels the caller counts and checks.

        With `majority`, that class is sampled from the first event, and no other ever is.
        """
        self._pipeline.trust_counts([] if majority is None else [majority])

    def trust_sizes(self, sizes: Mapping[Any, int], part: range | None = None) -> None:
        """For a sampler with a `size`: how many events of each class its stream will have.

        If several samplers share the input and the `size`, number the majority's events sampler by
        sampler, and give each its `part` of those numbers.
        """
        self._pipeline.trust_sizes(sizes, part)

    def check_complete(self) -> None:
        """For a stream that has ended: raise if its labels or fields do not fit the options."""
        self._pipeline.check_complete()

    @functools.cached_property
    def _pipeline(self) -> Pipeline:
        # Of two threads that come here at once, both get the first one's.
        return self._bound(vars(self).setdefault("_pipeline", self._new_pipeline()))

    def _new_pipeline(self) -> Pipeline:
        methods = self._methods()
        engines = [method._engine() for method in methods]
        kind: type[Pipeline] = Pipeline if len(methods) == 1 else ChainPipeline
        if kind is Pipeline and engines[0].only_counts:
            kind = RepeatingPipeline if engines[0].spec.grow else CountingPipeline
        return kind(methods[0], engines)

    def _bound(self, pipeline: Pipeline) -> Pipeline:
        return pipeline

    def _methods(self) -> Sequence["LiveStream"]:
        raise NotImplementedError

    def _engine(self) -> Engine:
        raise NotImplementedError
