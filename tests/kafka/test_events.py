"""Decoding and encoding, with no broker."""

import contextlib
import json
import math
from decimal import Decimal

import pydantic
import pytest

from stream_resample import SMOTE
from stream_resample.connectors.kafka import Cluster
from stream_resample.connectors.kafka.errors import UnusableEventError
from stream_resample.connectors.kafka.events.codec import EventCodec
from stream_resample.errors import SettingsError

NESTED = {
    "card": {"country": "DE", "limits": {"daily": 500}},
    "tags": [1],
    "review": {"fraud": "1"},
}


def codec(label="fraud", **how):
    return EventCodec(Cluster("127.0.0.1:1"), label, **how)


def nested(depth):
    return b'{"fraud": 0, "a": ' + b'{"a": ' * (depth - 1) + b"1" + b"}" * depth


def wide(fields):
    return json.dumps({"fraud": 0} | dict.fromkeys(map(str, range(fields)), 1)).encode()


def test_nested_objects_become_dotted_paths():
    x, y = codec("review.fraud").decode(json.dumps(NESTED).encode())
    assert (x, y) == ({"card.country": "DE", "card.limits.daily": 500, "tags": [1]}, 1)


def test_ignoring_an_object_ignores_everything_in_it():
    sampler = SMOTE(ignore=["card"])
    x, _ = codec("review.fraud", options=sampler).decode(json.dumps(NESTED).encode())
    assert x.keys() == {"card", "tags"}


def test_ignoring_the_labels_own_object_ignores_the_rest_of_it():
    event = {"amount": 5, "review": {"fraud": 1, "cost": 2, "leak": {"refunded": True}}}
    reader = codec("review.fraud", options=SMOTE(ignore=["review"]), weight="review.cost")
    assert reader.decode_weighted(json.dumps(event).encode()) == ({"amount": 5}, 1, 2)
    reader.spelling.check()


def test_the_time_can_be_inside_an_ignored_object():
    reader = codec(options=SMOTE(ignore=["meta"], time="meta.at", max_age=60))
    assert reader.decode(b'{"fraud": 0, "meta": {"at": 9, "id": 4}}') == ({"meta.at": 9}, 0)


def test_an_object_cannot_be_named_as_a_feature():
    reader = codec("review.fraud", options=SMOTE(features=["card"]))
    reader.decode(json.dumps(NESTED).encode())
    with pytest.raises(SettingsError, match=r"name its fields, such as 'card\.country'"):
        reader.spelling.check()


def test_a_missing_weight_field_is_named():
    with pytest.raises(UnusableEventError, match="no weight field 'cots'; did you mean 'cost'"):
        codec(weight="cots").decode_weighted(b'{"fraud": 0, "cost": 2}')


@pytest.mark.parametrize(
    ("value", "label"),
    [
        (b'{"a": {"fraud": true}, "b": [1, {"fraud": 0}]}', 1),
        (b'{"a": {"fraud": "False"}}', 0),
        (b'{"a": {"fraud": 1.0}}', 1),
        (b'{"a": {"fraud": " stolen "}}', "stolen"),
        (b'{"a": {"fraud": null}}', None),
        (b'{"a.fraud": 1}', 1),
        (b'{"a": {"fraud": 1}, "amount": NaN}', 1),
    ],
)
def test_both_decoders_give_one_spelling_of_a_label(value, label):
    reader = codec("a.fraud")
    assert repr(reader.decode(value)[1]) == repr(reader.decode_label(value)[1]) == repr(label)


@pytest.mark.parametrize(
    "value",
    [b"", b"null", b'{"fraud": 1} x', b'{"fraud": 1, "a": }', b'{"FRAUD": 1}'],
    ids=lambda value: repr(value)[:30],
)
def test_both_decoders_refuse(value):
    for decode in (codec().decode, codec().decode_label):
        with pytest.raises(UnusableEventError):
            decode(value)


def test_extreme_nesting_crashes_neither_decoder():
    with pytest.raises(UnusableEventError):
        codec().decode(nested(100_000))
    # The label alone can be read from as deep an event as this Python's stack allows.
    with contextlib.suppress(UnusableEventError):
        assert codec().decode_label(nested(100_000))[1] == 0


@pytest.mark.parametrize(("make", "limit"), [(nested, 32), (wide, 2000)])
def test_limits_are_exact(make, limit):
    assert codec().decode(make(limit))[1] == 0
    with pytest.raises(UnusableEventError, match=f"{limit:,}"):
        codec().decode(make(limit + 1))


def test_a_synthetic_event_has_its_parents_shape():
    parent = json.dumps(NESTED | {"id": 4111111111111111111111, "gap": math.nan}).encode()
    reader = codec("review.fraud")
    x, _ = reader.decode(parent)
    assert reader.encode(x, parent) is parent
    made = json.loads(reader.encode(x | {"card.limits.daily": 750, "card.new": "a"}, parent))
    assert math.isnan(made.pop("gap"))
    card = {"country": "DE", "limits": {"daily": 750}, "new": "a"}
    assert made == NESTED | {"id": 4111111111111111111111, "card": card}


class Payment(pydantic.BaseModel):
    amount: Decimal = pydantic.Field(gt=0, alias="Amount")
    fraud: bool


def test_a_pydantic_model_coerces_and_refuses():
    reader = codec(event_model=Payment)
    assert reader.decode(b'{"Amount": "12.50", "fraud": "yes", "other": 1}') == (
        {"Amount": 12.5},
        1,
    )
    for decode in (reader.decode, reader.decode_label):
        with pytest.raises(UnusableEventError, match="Amount: Input should be greater than 0"):
            decode(b'{"Amount": -1, "fraud": false}')


def test_a_model_by_import_path_sends_failures_to_the_dead_letter_topic(default_pipeline):
    pipeline = default_pipeline
    (pipeline.folder / "shapes.py").write_text(
        "import pydantic\n"
        "class Small(pydantic.BaseModel):\n"
        "    amount: float = pydantic.Field(lt=100)\n"
        "    fraud: bool\n"
    )
    pipeline.create_input(events_each=300)
    pipeline.finish("--event-model", "shapes:Small")
    dead = [json.loads(message.value) for message in pipeline.kafka.read(pipeline.dead_letter)]
    assert dead == [event for event in pipeline.events[0] if event["amount"] >= 100] != []
