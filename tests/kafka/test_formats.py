"""Version 1 of the stored formats, built here from their description in the docs.

Never change these bytes to suit the code: users have them. The sampler inside has a versioned
format, and tests, of its own.
"""

import json
import pickle
import struct
import zlib

import msgspec
import pytest
from river import naive_bayes

from stream_resample import ResampledClassifier, SavedStateError, storage
from stream_resample.connectors.kafka import load_checkpoint
from stream_resample.methods import build_sampler

from .pipeline import SEED, as_json

READING = {"label": "fraud", "format": "json", "weight": None}


def framed(mark, content, version=1):
    body = msgspec.msgpack.encode(content)
    return mark + struct.pack(">HI", version, zlib.crc32(body)) + body


def test_a_worker_resumes_from_a_version_1_snapshot(pipeline):
    pipeline.create_input(events_each=400)
    done = pipeline.events[0][:300]
    sampler = build_sampler(**pipeline.options, seed=SEED)
    features = [{name: event[name] for name in event if name != "fraud"} for event in done]
    emitted = len(sampler.resample_many(features, [event["fraud"] for event in done]))
    values = as_json(done)
    snapshot = {
        "reading": READING,
        "position": 300,
        "next_index": 300,
        "held": {
            i: [None, values[i], [["h", b"1"]], 1_700_000_000_000, i] for i in range(275, 300)
        },
        "undecided": list(range(275, 300)),
        "sampler": storage.dumps(sampler),
    }
    data = framed(b"SRKSTATE", snapshot)
    pipeline.kafka.create(pipeline.state, config={"cleanup.policy": "compact"})
    for number, chunk in enumerate([data[:1000], data[1000:]]):
        key = f"{pipeline.group}/{pipeline.input}/{number}"
        pipeline.kafka.write(pipeline.state, [chunk], key=key)
    pointer = {"first": 0, "last": 1, "chunks": 2, "crc32": zlib.crc32(data)}
    metadata = json.dumps({"kind": "stream-resample", **pointer})
    pipeline.kafka.commit(pipeline.group, pipeline.input, 300, metadata)

    pipeline.finish()
    assert pipeline.actual() == pipeline.expected()[emitted:]


def checkpoint_content():
    model = ResampledClassifier(build_sampler("random", seed=1), naive_bayes.GaussianNB())
    for amount, fraud in [(1.0, 0), (2.0, 0), (90.0, 1), (99.0, 1)]:
        model.learn_one({"amount": amount}, fraud)
    return {
        "setup": {"input": "payments", **READING, "model": "(GaussianNB, )"},
        "positions": {0: 3, 1: 1},
        "events": 4,
        "minority": [1],
        "truths": [False, True],
        "predictions": [0.25, 0.75],
        "model": pickle.dumps(model),
    }


def test_a_version_1_checkpoint_opens(tmp_path):
    (path := tmp_path / "model.ckpt").write_bytes(framed(b"SRKTRAIN", checkpoint_content()))
    training = load_checkpoint(path)
    assert (training.positions, training.events) == ({0: 3, 1: 1}, 4)
    assert training.scores["roc_auc"] == 1
    assert training.model.predict_one({"amount": 95.0}) == 1


@pytest.mark.parametrize(
    ("mark", "version", "cause"),
    [(b"SRKTRAIN", 2, "newer release"), (b"SRKSTATE", 1, "not a stream-resample checkpoint")],
)
def test_other_files_are_refused_with_the_cause(tmp_path, mark, version, cause):
    (path := tmp_path / "model.ckpt").write_bytes(framed(mark, checkpoint_content(), version))
    with pytest.raises(SavedStateError, match=cause):
        load_checkpoint(path)
