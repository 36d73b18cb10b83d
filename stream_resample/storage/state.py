"""A live stream as a tree of plain values and arrays, and back.

Only what the future depends on is captured: events in their order, not pages, points or caches.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_resample.engine import shelf as shelves
from stream_resample.engine.metric import SURVEY_SIZE
from stream_resample.engine.structs import Array, Struct
from stream_resample.features.values import Kind
from stream_resample.sample import Batch

if TYPE_CHECKING:
    from stream_resample.engine.tally import Tally
    from stream_resample.flow.flow import Flow
    from stream_resample.flow.stage import Stage

Tree = dict[str, Any]

_TALLY = ("cursor", "arrived", "judged", "classes_seen", "role_changes")
_STREAM = ("clock", "counter", "owed", "fallbacks")


def capture(flow: Flow) -> Tree:
    return {
        "next_index": flow.next_index,
        "labels": list(flow.labels.codes),
        "kinds": [[name, kind.name] for name, kind in flow.reader.kinds.items()],
        "tally": _capture_tally(flow.tally) if len(flow.stages) > 1 else None,
        "blank": _capture_batch(flow.blank),
        "stages": [_capture_stage(stage) for stage in flow.stages],
    }


def restore(flow: Flow, tree: Tree) -> None:
    """Put captured state into a fresh flow with the same settings."""
    flow.next_index = tree["next_index"]
    flow.labels.add(tree["labels"])
    flow.reader.restore({name: Kind[kind] for name, kind in tree["kinds"]})
    flow.blank = Batch(**tree["blank"])
    flow.catch_up()
    if tree["tally"] is not None:
        _restore_tally(flow.tally, tree["tally"])
    for stage, saved in zip(flow.stages, tree["stages"], strict=True):
        _restore_stage(stage, saved)


def _capture_stage(stage: Stage) -> Tree:
    engine, stream, width = stage.engine, stage.engine.stream, stage.width
    tally, pending, survey = stream.tally, stream.pending, stream.survey
    waiting = np.arange(tally.judged, tally.arrived) % len(pending.events)
    return {
        "tally": _capture_tally(tally),
        "stream": _members(stream, _STREAM),
        "rule": _members(engine.plan.rule, engine.plan.remembers),
        "next_revision": engine.next_revision,
        "fields": _by_member(stream.fields[:width]),
        "scores": stream.scores[: tally.judged],
        "surveyed": survey.taken,
        "survey": survey.rows[: survey.taken, :width],
        "pending": _by_member(pending.events[waiting]),
        "pending_rows": pending.rows[waiting, :width],
        "recent": _capture_shelf(stream.recent, width, 0),
        "stored": _capture_shelf(stream.stored, width, engine.plan.notes(width)),
        "held": _capture_batch(stage.held.as_batch(engine.held_positions())),
    }


def _restore_stage(stage: Stage, tree: Tree) -> None:
    engine, stream = stage.engine, stage.engine.stream
    tally, pending, survey = stream.tally, stream.pending, stream.survey
    _restore_tally(tally, tree["tally"])
    _set_members(stream, _STREAM, tree["stream"])
    _set_members(engine.plan.rule, engine.plan.remembers, tree["rule"])
    engine.next_revision = tree["next_revision"]
    if not tally.arrived:
        return
    classes = len(tally.classes)
    stream.scores[: len(tree["scores"])] = tree["scores"]
    survey.taken = tree["surveyed"]
    survey.rows[: min(survey.taken, SURVEY_SIZE)] = tree["survey"]
    waiting = np.arange(tally.judged, tally.arrived) % len(pending.events)
    pending.events[waiting] = _events(tree["pending"], classes)
    pending.rows[waiting] = tree["pending_rows"]
    engine.use_fields(_records(tree["fields"], stream.fields.dtype, len(stream.fields)))
    for name, room in (("recent", engine.recent_room), ("stored", engine.stored_room)):
        saved, shelf = tree[name], getattr(stream, name)
        events = _events(saved["events"], classes)
        shapes = (len(events), shelf.rows.shape[1]), (len(events), shelf.notes.shape[1])
        if len(events) > room or (saved["rows"].shape, saved["notes"].shape) != shapes:
            raise ValueError(f"the {name} events do not fit their window")
        if len(events):
            rows, notes = np.array(saved["rows"], np.float64), np.array(saved["notes"], np.float64)
            shelves.refill(shelf, events, rows, notes, stream.scratch)
    stage.held.batch, stage.held.positions = Batch(**tree["held"]), engine.held_positions()


def _capture_tally(tally: Tally) -> Tree:
    recent = tally.recent_codes[: tally.judged].astype(np.int16)
    return _members(tally, _TALLY) | {"classes": _by_member(tally.classes), "recent": recent}


def _restore_tally(tally: Tally, tree: Tree) -> None:
    _set_members(tally, _TALLY, tree)
    tally.classes = _records(tree["classes"], tally.classes.dtype, len(tally.classes))
    _check_range(tally.cursor, len(tally.recent_codes))
    _check_range(tree["recent"], len(tally.classes))
    tally.recent_codes[: len(tree["recent"])] = tree["recent"]


def _capture_shelf(shelf: shelves.Shelf, width: int, notes: int) -> Tree:
    slots = shelves.live_slots(shelf)
    return {
        "events": _by_member(shelf.events[slots]),
        "rows": shelf.rows[slots, :width],
        "notes": shelf.notes[slots, :notes],
    }


def _capture_batch(batch: Batch) -> Tree:
    return {field.name: getattr(batch, field.name) for field in dataclasses.fields(batch)}


def _events(columns: Tree, classes: int) -> Array:
    _check_range(columns["code"], classes)
    return _records(columns, shelves.EVENT, len(columns["code"]))


def _check_range(values: Any, stop: int) -> None:
    # Compiled code checks no bounds.
    if np.any((values < 0) | (values >= stop)):
        raise ValueError("a class code or ring position is out of range")


def _by_member(records: Array) -> Tree:
    """Records as named columns, so that a later release can add or reorder members."""
    return {name: records[name] for name in records.dtype.names or ()}


def _records(columns: Tree, dtype: np.dtype[Any], count: int) -> Array:
    records = np.zeros(count, dtype)
    for name in dtype.names or ():
        records[name] = columns[name]
    return records


def _members(struct: Struct, paths: tuple[str, ...]) -> Tree:
    return {path: operator.attrgetter(path)(struct) for path in paths}


def _set_members(struct: Struct, paths: tuple[str, ...], values: Tree) -> None:
    for path in paths:
        *owners, name = path.split(".")
        setattr(functools.reduce(getattr, owners, struct), name, values[path])
