"""`on_dropped` shows what went, and changes nothing."""

import numpy as np
import pytest

import stream_resample as sr

from .streams import VARIANTS, blobs, each, real_indexes, run, transactions, verdicts


@each(list(VARIANTS))
@pytest.mark.parametrize("lookahead", [0, 9])
def test_each_event_is_kept_or_reported_once(new, lookahead):
    events, labels = transactions(900)
    sampler, kept, dropped = new(lookahead=lookahead, window=300), [], []
    for part in (slice(0, 400), slice(400, 900)):
        given = range(900)[part]
        kept += sampler.resample_many(
            events[part], labels[part], originals=given, on_dropped=dropped.extend
        )
    kept += sampler.flush(on_dropped=dropped.extend)
    assert verdicts(kept) == verdicts(run(sampler.clone(), events, labels))
    assert sorted(real_indexes(kept) + [s.index for s in dropped]) == list(range(900))
    assert all(s.x == events[s.index] and s.original == s.index for s in dropped)


def test_a_dropped_event_has_the_chance_that_it_had():
    X, y = blobs(3000)
    dropped = []
    chain = sr.RandomUnderSampler(keep=0.5, seed=0) | sr.RandomUnderSampler(keep=0.2, seed=1)
    chain.resample_many(X, y, on_dropped=dropped.extend)
    assert {s.keep_probability for s in dropped} == {0.5, 0.1}
    batches = []
    sr.EditedNearestNeighbours().resample_many(X, y, on_dropped=batches.append)
    assert len(batches[0]) > 0
    assert not np.any(batches[0].keep_probability)
