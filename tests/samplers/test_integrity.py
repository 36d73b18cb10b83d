"""Nothing corrupts a sampler: threads, interrupts, a stale cache, or another processor."""

import concurrent.futures
import itertools
import math
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from river import linear_model

import stream_resample as sr
from stream_resample import storage
from stream_resample.kernels import arithmetic, compiled

from .streams import VARIANTS, blobs, each, one_by_one, records, run, transactions, verdicts

ROOT = Path(__file__).parents[2]


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@each(list(VARIANTS))
def test_threads_take_turns(new, eager_switching):
    X, y = blobs(1200)
    sampler = new(window=100, lookahead=3)
    work = [
        lambda: [
            s for i in range(0, 1200, 60) for s in sampler.resample_many(X[i:][:60], y[i:][:60])
        ],
        lambda: one_by_one(sampler, [x | {i % 40: 1.0} for i, x in enumerate(records(X))], y),
        lambda: [s for _ in range(10) if storage.dumps(sampler) for s in sampler.flush()],
    ]
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        samples = [s for part in pool.map(lambda job: job(), work) for s in part]
    real = [s.index for s in (*samples, *sampler.flush()) if not s.synthetic]
    assert len(real) == len(set(real)) == sum(counts.kept for counts in sampler.counts.values())
    assert (sampler.counts[1].seen, sampler.counts[1].dropped) == (2 * y.sum(), 0)


def test_threads_can_share_a_model(eager_switching):
    X, y = blobs(3000)
    model = sr.ResampledClassifier(sr.SoftNearMiss(seed=0), linear_model.LogisticRegression())
    events = list(zip(records(X), y.tolist(), strict=True))
    work = [
        lambda: [model.learn_one(*event) for event in events],
        lambda: [model.predict_proba_one(x) for x, _ in events],
    ]
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda job: job(), work))
    alone = model.clone()
    for event in events:
        alone.learn_one(*event)
    assert model.predict_proba_one(events[0][0]) == alone.predict_proba_one(events[0][0])


def interrupted(step, call, *arguments):
    """Whether the call lasted until the `step`th function of ours, where Ctrl-C then strikes."""
    steps = itertools.count()

    def trace(frame, event, _):
        if "stream_resample" in frame.f_code.co_filename and next(steps) == step:
            raise KeyboardInterrupt

    sys.settrace(trace)
    try:
        call(*arguments)
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


@each(["random", "soft-nearmiss", "enn", "smote", "chain"])
@pytest.mark.parametrize("size", [1, 30])
def test_an_interrupted_call_is_undone_completed_or_reported(new, size):
    events, labels = transactions(400)
    start = new(window=50, lookahead=2)
    start.resample_many(events[:140], labels[:140])  # the next event brings a revision
    chunk, rest = (events[140:][:size], labels[140:][:size]), (events[200:], labels[200:])

    def call(sampler):
        return one_by_one(sampler, *chunk) if size == 1 else sampler.resample_many(*chunk)

    def future(sampler):
        return verdicts(run(sampler, *rest))

    undone, completed = (start.clone(include_attributes=True) for _ in range(2))
    call(completed)
    allowed, outcomes = [future(undone)] + [future(completed)] * (size == 1), set()
    for step in itertools.count(0, 1 if size == 1 else 7):
        sampler = start.clone(include_attributes=True)
        if not interrupted(step, call, sampler):
            break
        try:
            outcomes.add(allowed.index(future(sampler)))
        except sr.InterruptedCallError:
            outcomes.add("reported")
            for use in (pickle.dumps, lambda s: s.resample_one(events[0], labels[0])):
                with pytest.raises(sr.InterruptedCallError):
                    use(sampler)
    survives = size == 1 and not isinstance(start, sr.Chain)
    assert outcomes == ({0, 1} if survives else {0, "reported"})


def python(code, folder, **environment):
    environment = os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}"} | environment
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


OWN_RULE = """
from stream_resample.kernels.compiled import inlined
from stream_resample.pipeline.rule import RuleSpec
from stream_resample.samplers.method import Method
from stream_resample.selection.threshold import UNFLAGGED
from helper import period

@inlined
def score(context, rule):
    return context.position % period() > 0

class Own(Method):
    def _spec(self):
        return RuleSpec(score, UNFLAGGED)
"""


def test_a_users_own_rule_is_never_served_from_a_cache(tmp_path):
    (tmp_path / "own.py").write_text(OWN_RULE)
    code = "import own; print(len(own.Own(minority=1).resample_many([{}] * 60, [0] * 60)))"
    for period in (2, 30):
        (tmp_path / "helper.py").write_text(
            "from stream_resample.kernels.compiled import inlined\n"
            f"@inlined\ndef period():\n    return {period}\n"
        )
        assert int(python(code, tmp_path)) == 60 // period


def test_the_output_is_the_same_on_a_processor_with_no_vector_units(tmp_path):
    code = """
import hashlib, numpy as np, pandas as pd, stream_resample as sr
from stream_resample import storage
generator = np.random.default_rng(0)
y = generator.random(12_000) < 0.03
X = pd.DataFrame(generator.random((len(y), 9)) + 0.3 * y[:, None]).assign(c=np.arange(len(y)) % 7)
sampler = sr.SoftNearMiss(seed=0, categorical="c", window=2000)
batch = sampler.resample_many(X.to_dict("records"), y)
print(hashlib.sha256(batch.log_odds_shift.tobytes() + storage.dumps(sampler)).hexdigest())
"""
    from numpy._core._multiarray_umath import __cpu_dispatch__

    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__),
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4,-AVX512F",
    }
    assert python(code, tmp_path, **plain) == python(code, tmp_path)


def test_exp_and_log_agree_with_the_c_library():
    for x in np.random.default_rng(0).uniform(-1, 1, 2000) * 10.0 ** (np.arange(2000) % 5 - 2):
        assert arithmetic.exp(x) == pytest.approx(math.exp(x), rel=1e-15, abs=0)
        assert arithmetic.log(math.exp(x)) == pytest.approx(math.log(math.exp(x)), rel=1e-15, abs=0)
    assert (arithmetic.exp(0.0), arithmetic.log(1.0)) == (1, 0)


def test_another_layout_of_numbas_arrays_is_refused(monkeypatch):
    monkeypatch.setattr(compiled, "ARRAY_MEMBERS", compiled.ARRAY_MEMBERS[::-1])
    with pytest.raises(ImportError, match="install a Numba version"):
        compiled.check_numba()
