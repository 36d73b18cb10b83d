import asyncio
import copy
import itertools

import pydantic
import pytest
from river import datasets

from stream_resample import BadEventError, EditedNearestNeighbours, SettingsError, SoftNearMiss
from stream_resample.connectors.iterators import resample, resample_async
from stream_resample.simulator import simulate_transactions

PAIRS = list(simulate_transactions(600, fraud_rate=0.1))
RECORDS = [x | {"fraud": y} for x, y in PAIRS]


class Payment(pydantic.BaseModel):
    amount: float
    fraud: bool | None = None


def enn():
    return EditedNearestNeighbours(lookahead=20)


def plain(samples):
    return [(sample.index, sample.x, sample.y, sample.weight) for sample in samples]


def through_async(sampler, events, **how):
    async def source():
        for event in events:
            yield event

    async def collect():
        return [sample async for sample in resample_async(sampler, source(), **how)]

    return asyncio.run(collect())


both_ways = pytest.mark.parametrize("run", [resample, through_async])


@both_ways
def test_pairs_and_records_give_what_one_chunk_gives(run):
    sampler = enn()
    early = plain(sampler.resample_many(*map(list, zip(*PAIRS, strict=True))))
    expected = early + plain(sampler.flush())
    records = copy.deepcopy(RECORDS)
    assert len(early) < len(expected) < len(PAIRS)
    assert plain(run(enn(), PAIRS)) == expected
    assert plain(run(enn(), records, label="fraud")) == expected
    assert plain(run(enn(), PAIRS, flush=False)) == early
    assert records == RECORDS


def test_no_event_is_taken_before_it_is_needed():
    taken = itertools.count()
    endless = (event for event, _ in zip(simulate_transactions(None), taken, strict=False))
    *_, last = itertools.islice(resample(SoftNearMiss(seed=1), endless), 300)
    assert next(taken) == last.index + 1


def test_a_river_dataset():
    kept = list(resample(SoftNearMiss(majority_per_minority=1, minority=True), datasets.Phishing()))
    assert sum(sample.y for sample in kept) == sum(y for _, y in datasets.Phishing())


def test_weights():
    sampler = EditedNearestNeighbours()
    [record] = resample(sampler, [{"a": 1, "y": 0, "w": 3}], label="y", weight="w")
    [triple] = resample(sampler, [({"a": 1}, 0, 4)])
    assert (record.x, record.weight, triple.weight) == ({"a": 1}, 3, 4)


@both_ways
def test_a_schema_converts_records_and_refuses_bad_ones(run):
    records = [
        {"amount": "1.5", "fraud": "no"},
        {"amount": "twelve"},
        Payment(amount=2, fraud=True),
    ]
    with pytest.raises(BadEventError, match="row 1, field 'amount'"):
        list(run(enn(), records, label="fraud", schema=Payment))
    bad = []
    how = {"label": "fraud", "schema": Payment, "on_bad_event": lambda event, _: bad.append(event)}
    assert [(s.x, s.y) for s in run(enn(), records, **how)] == [
        ({"amount": 1.5}, False),
        ({"amount": 2.0}, True),
    ]
    assert bad == [records[1]]


def test_mistakes_are_named():
    with pytest.raises(BadEventError, match="pass label="):
        list(resample(enn(), [{"amount": 1, "fraud": 0}]))
    for records in (RECORDS, itertools.cycle(RECORDS)):
        with pytest.raises(SettingsError, match="did you mean 'fraud'"):
            list(resample(enn(), records, label="fraut"))


def test_a_record_without_its_label_is_unlabelled():
    sampler = enn()
    kept = list(resample(sampler, [{"a": 1}, {"a": 2, "y": 0}], label="y"))
    assert ([sample.index for sample in kept], sampler.counts.unlabelled) == ([1], 1)
