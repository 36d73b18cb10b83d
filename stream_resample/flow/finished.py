"""A finished data set, as `fit_resample` sees it: no windows, exact counts, roles fixed."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stream_resample.engine.chance import first_counter
from stream_resample.engine.engine import Engine, Output
from stream_resample.engine.selection import draw_exactly, inclusion_factor, lowest_scores
from stream_resample.engine.shelf import NONE
from stream_resample.engine.stream import EMISSION, Stream
from stream_resample.engine.structs import Array
from stream_resample.errors import SettingsError
from stream_resample.features.inference import Leave
from stream_resample.features.labels import Labels
from stream_resample.features.reader import Reader
from stream_resample.features.readings import Readings, read_table
from stream_resample.flow.intake import take_in
from stream_resample.flow.output import materialise
from stream_resample.flow.stage import hinted
from stream_resample.methods import suggestion
from stream_resample.sample import Batch

if TYPE_CHECKING:
    from stream_resample.samplers.base import Method, Sampler

_SAMPLE_SIZE = 4096  # rows that the scaling is fitted to


class Verdicts(NamedTuple):
    kept: Array
    """The rows that the rule kept."""
    scores: Array
    """What it ranked each judged row by, if it ranks."""
    engine: Engine


@dataclasses.dataclass(frozen=True)
class DataSet:
    batch: Batch
    codes: Array
    labels: Labels
    reader: Reader
    protected: Array
    """By class: the named minority, or else the rarest."""
    streams: list[Stream] = dataclasses.field(default_factory=list)
    """The state of the first engine that measured distances, and of any that made events."""

    @classmethod
    def read(cls, sampler: Sampler, X: Any, y: Any, w: Any) -> DataSet:
        labels, reader = Labels(sampler.minority or (), sampler.unlabelled or ()), Reader(sampler)
        chunk = take_in(X, y, w, labels, reader if sampler.reads_features else None, 0)
        protected = np.array([labels.is_named_minority(label) for label in labels.codes], bool)
        if len(protected) and sampler.minority is None:
            protected[np.bincount(chunk.codes).argmin()] = True
        elif len(protected) and not protected.any():
            hint = suggestion(str(sampler.minority[0]), list(map(str, labels.codes)))
            raise SettingsError(f"no event has a label in minority={sampler.minority}; {hint}")
        return cls(chunk.batch, chunk.codes, labels, reader, protected)

    @property
    def sizes(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.protected))

    @property
    def minority_rows(self) -> Array:
        return np.flatnonzero(self.protected[self.codes])

    def majority_classes(self) -> list[Array]:
        """The rows of each class that is not protected."""
        return [np.flatnonzero(self.codes == code) for code in np.flatnonzero(~self.protected)]

    def quota(self, majority_per_minority: float) -> int:
        return math.floor(majority_per_minority * int(self.sizes[self.protected].min()) + 1e-9)

    def protecting(self, classes: Array) -> DataSet:
        return dataclasses.replace(self, protected=classes)

    def generator(self, seed: int | None) -> np.random.Generator:
        return np.random.default_rng(first_counter(seed))

    def judge(self, method: Method, rows: Array | None = None, **rule: Any) -> Verdicts:
        """Apply a method's rule to some rows, each against all of them. `rule` overrides it."""
        codes, indexes = self.codes, self.batch.index
        engine = method._engine(finished=len(codes if rows is None else rows))
        for name, value in rule.items():
            setattr(engine.plan.rule, name, value)
        readings = self.prepare(engine, method)
        if rows is not None:
            codes, indexes, readings = codes[rows], indexes[rows], readings and readings.take(rows)
        engine.feed(codes, indexes, readings)
        kept = engine.drain().emissions["position"].copy()
        scores = engine.stream.scores[: len(codes)]
        return Verdicts(kept if rows is None else rows[kept], scores, engine)

    def keeping(self, rows: Array, made: Output | None = None, **columns: Any) -> DataSet:
        """The data set with only these rows, and synthetic ones after them.

        `columns` are members of `EMISSION`: one value, or one for each row of the data set.
        """
        rows = np.sort(rows)
        emissions = np.zeros(len(rows), EMISSION)
        emissions[:] = (0, 1.0, math.nan, 1.0, False, NONE, NONE)
        emissions["position"] = rows
        if made is not None:
            emissions = np.concatenate([emissions, made.emissions])
        for name, values in columns.items():
            emissions[name] = values[emissions["position"]] if np.ndim(values) else values
        output = Output(emissions, np.zeros((0, 0)) if made is None else made.made_rows)
        batch = materialise(self.batch, output, self.reader)
        return dataclasses.replace(self, batch=batch, codes=self.codes[emissions["position"]])

    def keeping_lowest(self, scores: Array, majority_per_minority: float) -> DataSet:
        """The finished form of `ranks_within_quota`."""
        quota = self.quota(majority_per_minority)
        chosen = [rows[lowest_scores(scores[rows], quota)] for rows in self.majority_classes()]
        return self.keeping(np.concatenate([self.minority_rows, *chosen]))

    def keeping_by_chance(self, odds: Array, method: Any) -> DataSet:
        """The finished form of `coin`: an exact quota, drawn in proportion to each row's odds."""
        quota, generator = self.quota(method.majority_per_minority), self.generator(method.seed)
        minority = self.minority_rows
        probability, chosen = np.ones(len(odds)), [minority]
        for rows in sorted(self.majority_classes(), key=len):
            # A minority event gets the shift of the largest class, which comes last.
            factor = inclusion_factor(odds[rows], max(quota, 1))
            for group in (rows, minority):
                probability[group] = np.minimum(1, factor * odds[group])
            chosen.append(rows[draw_exactly(probability[rows], quota, generator)])
        shift = np.abs(np.log(probability))
        probability[minority] = 1.0
        return self.keeping(np.concatenate(chosen), keep_probability=probability, shift=shift)

    def prepare(self, engine: Engine, method: Method) -> Readings | None:
        """Give a new engine these classes, roles and scaling. Returns what to feed it."""
        plan, readings = engine.plan, None
        if plan.hint is not None:
            readings = hinted(plan.hint, self.batch)
        elif plan.neighbours:
            readings = Readings(read_table(self.reader, self.batch.features).rows, None)
        engine.reserve(len(self.protected), self.reader)
        engine.stream.tally.classes["minority"] = self.protected
        engine.stream.tally.classes["rank"] = self.labels.ranks()
        if plan.neighbours and readings is not None:
            count = len(self.codes)
            rows = np.unique(np.linspace(0, count - 1, min(count, _SAMPLE_SIZE)).astype(np.int64))
            # Unscaled, every number counts, as it does in imbalanced-learn; but an id must still
            # be known for one before anything is interpolated.
            as_published = not method.scale and not plan.synthesises
            leave = Leave.TEXT if as_published else Leave.ALL_BUT_SORTED
            engine.fit_metric(readings.rows[rows].astype(np.float64), leave)
        if plan.neighbours and (plan.synthesises or not self.streams):
            self.streams.append(engine.stream)
        return readings
