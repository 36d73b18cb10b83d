"""A finished data set: read once, counted before it is sampled, and judged with no windows."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from stream_resample.events.encoder import FeatureEncoder
from stream_resample.events.fields import FieldSample, Leave, infer_fields
from stream_resample.events.labels import Labels
from stream_resample.events.matrix import FeatureMatrix
from stream_resample.events.scores import check_score_field
from stream_resample.kernels.chance import first_counter
from stream_resample.kernels.context import EMISSION, Context
from stream_resample.kernels.structs import Array
from stream_resample.kernels.window import EVENT, NONE, fill
from stream_resample.options import Options
from stream_resample.pipeline.engine import Engine
from stream_resample.pipeline.intake import Encoded, take_in
from stream_resample.pipeline.loop import offline_loop
from stream_resample.pipeline.output import materialise
from stream_resample.pipeline.rule import Filled, RuleSpec, Side
from stream_resample.pipeline.stage import inputs_for
from stream_resample.pipeline.workspace import Decisions, Workspace, decisions_in, new_outbox
from stream_resample.selection.roles import RolePolicy
from stream_resample.selection.strata import Budget, Choice, Strata

_SAMPLE_SIZE = 4096  # rows that the fields are inferred from
_CASES = 1024
_NO_EVENTS = np.zeros(0, EVENT)


class Scored(NamedTuple):
    scores: Array
    workspace: Workspace

    def synthesise(self, counts: list[int]) -> Decisions:
        """Make so many events of each class."""
        spec, context = self.workspace.spec, self.workspace.context
        context.outbox = new_outbox(0, sum(counts), len(context.fields), gathers=True)
        context.keep_probability, context.shift, context.class_weight = 1.0, math.nan, 1.0
        spec.rule.fit(context)
        loop = offline_loop(spec.score, spec.learn, spec.grow)
        for code, count in enumerate(counts):
            spec.rule.only_class, context.owed = code, count
            context.stored.changes += 1
            loop(context, spec.rule, _NO_EVENTS, np.zeros((0, 0)), self.scores)
        return decisions_in(context.outbox)


@dataclasses.dataclass(frozen=True)
class Dataset:
    events: Encoded
    strata: Strata
    labels: Labels
    encoder: FeatureEncoder
    unlabelled: int
    contexts: list[Context] = dataclasses.field(default_factory=list)
    """Of the first method that measured distances, and of any that made events."""

    @classmethod
    def read(cls, options: Options, X: Any, y: Any, w: Any, reads_features: bool) -> Dataset:
        labels = Labels(options.unlabelled, options.minority)
        encoder = FeatureEncoder(options.field_choice)
        intake, policy = take_in(X, y, w, labels, 0), RolePolicy(options.minority)
        labels.add(intake.new_labels)
        sizes = np.bincount(intake.events.codes)
        policy.check_both_sides(labels.names, sizes, intake.unlabelled)
        policy.check_minority(labels.names, sizes, 1)
        events = intake.encoded(encoder, 0) if reads_features else intake.events
        encoder.finish(are_all=True)
        strata = Strata(events.codes, policy.protected(labels, sizes))
        return cls(events, strata, labels, encoder, intake.unlabelled)

    def __len__(self) -> int:
        return len(self.events.codes)

    def unsampled(self) -> Dataset:
        return self.keeping(Choice(np.arange(len(self)), shift=0.0))

    def score(self, spec: RuleSpec, options: Options, among: Array | None = None) -> Scored:
        """Each row's score against all the others, or against those `among`, taken in order."""
        picked = slice(None) if among is None else among
        events = np.zeros(len(self) if among is None else len(among), EVENT)
        events["position"] = np.arange(len(events))
        events["index"], events["code"] = self.events.batch.index[picked], self.strata.codes[picked]
        is_minority = self.strata.protected[events["code"]]
        workspace = Workspace(spec, len(events), len(events), 0, options.seed)
        workspace.reserve(len(self.labels.names), int(is_minority.sum()), self.encoder)
        context = workspace.context
        context.balance.classes["seen"] = np.bincount(
            events["code"], minlength=len(self.labels.names)
        )
        rows = np.ascontiguousarray(self._prepare(workspace, options).rows[picked], np.float64)
        if spec.recent is Filled.ON_ARRIVAL:
            fill(context.recent, events, rows, np.zeros((len(rows), 0)), context.scratch)
        if spec.stored is Filled.ON_ARRIVAL:
            notes = np.full((is_minority.sum(), context.stored.notes.shape[1]), math.nan)
            fill(context.stored, events[is_minority], rows[is_minority], notes, context.scratch)
        scores = np.full(len(events), math.nan)
        if spec.scores is not Side.BOTH:
            events = events[is_minority == (spec.scores is Side.MINORITY)]
        offline_loop(spec.score, spec.learn, spec.grow)(context, spec.rule, events, rows, scores)
        return Scored(scores, workspace)

    def pilot(
        self, spec: RuleSpec, options: Options, budget: Budget
    ) -> tuple[Engine, Array, Array]:
        """Let a method that learns online do so from the rows in a random order.

        Returns its engine, that order, and the raw rows in that order.
        """
        engine, order = _Pilot(spec, options, budget), generator(options).permutation(len(self))
        engine.make_room(len(self.labels.names), self.encoder)
        rows = np.ascontiguousarray(self._prepare(engine, options).rows[order], np.float64)
        engine.fields = engine.context.fields.copy()
        spec.rule.revise(engine.context, engine.fields.copy())
        engine.feed(self.strata.codes[order], order, FeatureMatrix(rows, None))
        return engine, order, rows

    def keeping(self, choice: Choice, made: Decisions | None = None) -> Dataset:
        """The data set with only the chosen rows, and synthetic ones after them."""
        rows = np.sort(choice.rows)
        emissions = np.zeros(len(rows), EMISSION)
        emissions["position"], emissions["code"] = rows, self.strata.codes[rows]
        emissions["partner_position"] = emissions["partner_index"] = NONE
        if made is not None:
            emissions = np.concatenate([emissions, made.emissions])
        for name, values in zip(choice._fields[1:], choice[1:], strict=True):
            emissions[name] = values[emissions["position"]] if np.ndim(values) else values
        decisions = Decisions(emissions, np.zeros((0, 0)) if made is None else made.made_rows)
        events = materialise(self.events.batch, decisions, self.encoder.names)
        if made is None and self.events.matrix is not None:
            events = events._replace(matrix=self.events.matrix.take(rows))
        strata = Strata(events.codes, self.strata.protected)
        return dataclasses.replace(self, events=events, strata=strata)

    def infer_fields(
        self, rows: Array, previous: Array, scale: bool, leave: Leave, finds_codes: bool = False
    ) -> Array:
        is_case = self.strata.protected[self.strata.codes]
        real = ~self.events.batch.synthetic
        cases, controls = np.flatnonzero(is_case & real), np.flatnonzero(~is_case)
        size, spread = min(len(cases), len(controls), _CASES), np.arange(len(self))
        spread = _evenly(spread, _SAMPLE_SIZE)
        parts = (spread, _evenly(cases, size), _evenly(controls, size))
        sample, *pairs = (rows[part].astype(np.float64) for part in parts)
        given = FieldSample(sample, is_case[spread], *pairs)
        return infer_fields(given, previous, scale, leave, finds_codes)

    def _prepare(self, workspace: Workspace, options: Options) -> FeatureMatrix:
        """Give a new workspace these roles and this scaling. Returns what its method reads."""
        spec, context = workspace.spec, workspace.context
        context.balance.classes["minority"] = self.strata.protected
        context.balance.has_majority = True
        context.balance.classes["rank"] = self.labels.ranks()
        if spec.score_field is not None and len(self):
            check_score_field(self.events.batch.features, spec.score_field)
        inputs = inputs_for(spec, self.events, self.encoder)
        if inputs is None:
            return FeatureMatrix(np.zeros((len(self), 0)), None)
        if spec.encodes:
            # Unscaled, every number counts, as it does in imbalanced-learn; but an id must still
            # be known for one before anything is interpolated.
            leave = Leave.ALL_BUT_SORTED if options.scale or spec.grow else Leave.TEXT
            workspace.use_fields(
                self.infer_fields(
                    inputs.rows, context.fields, options.scale, leave, bool(spec.grow)
                )
            )
            if spec.grow or not self.contexts:
                self.contexts.append(context)
        return inputs


class _Pilot(Engine):
    """Keeps the fields that the rows showed in their own order. Shuffled, a clock is a number."""

    fields: Array

    def inferred_fields(self) -> Array:
        return self.fields.copy()


def generator(options: Options) -> np.random.Generator:
    return np.random.default_rng(first_counter(options.seed))


def _evenly(rows: Array, count: int) -> Array:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), count)).astype(np.int64)]
