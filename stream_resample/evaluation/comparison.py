"""Replay one stream through no sampling and through each sampler, and score the models."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from river import base, compose

from stream_resample.errors import ResampleError, SettingsError
from stream_resample.evaluation.leaks import find_leaks
from stream_resample.evaluation.metrics import Flags
from stream_resample.evaluation.models import DEFAULT_MODEL, build_model
from stream_resample.evaluation.recording import Event, Recording
from stream_resample.evaluation.replay import Replay
from stream_resample.evaluation.results import BASELINE, Comparison, Result, Run
from stream_resample.features.values import is_missing
from stream_resample.learning.classifier import ResampledClassifier
from stream_resample.methods import build_sampler, suggestion
from stream_resample.samplers.base import Sampler
from stream_resample.samplers.chain import Chain
from stream_resample.samplers.tomek import TomekLinks

DEFAULT_METHODS = ("random", "soft-nearmiss")
_SAMPLE_SIZE = 5_000
_TRIAL_SIZE = 100

FieldSample = list[dict[Any, Any]]


def compare(
    events: Iterable[Event],
    samplers: Mapping[str, Sampler] | Iterable[Sampler | str] = DEFAULT_METHODS,
    *,
    model: str | base.Classifier = DEFAULT_MODEL,
    seeds: int | Sequence[int] = 3,
    label_delay: int = 0,
    alert_budget: float = 0.01,
    warm_up: float = 0.2,
    ignore: Collection[Hashable] = (),
    calibrate: bool = True,
    on_progress: Callable[[str, float], None] | None = None,
) -> Comparison:
    """Train `model` on the `(x, y)` events with and without each sampler, test-then-train.

    The task is to tell the minority from the rest. Samplers are copied, and each copy gets a
    seed. Their `minority`, `unlabelled`, `ignore` and `categorical` hold for the model too.

    Parameters
    ----------
    model
        A name for `build_model`, or a river classifier to clone.
    seeds
        The seeds, or how many.
    label_delay
        How many more events are scored before an event's label is learned.
    alert_budget
        The share of events that can be looked at, for the recall figure.
    warm_up
        The share of the stream, from its start, that is learned from but not scored.
    ignore
        Fields that neither the samplers nor the model see.
    on_progress
        Called with a sampler's name and the share of all the work that is done.
    """
    named = _by_name(samplers)
    seeds = range(seeds) if isinstance(seeds, int) else seeds
    _check(seeds, label_delay, alert_budget, warm_up)
    _fresh_model(model, 0, ())  # a mistyped name fails before the stream is read
    ignored = [ignore] if isinstance(ignore, str) else list(ignore)
    ignored = list(dict.fromkeys([*ignored, *_given(named, "ignore")]))
    with tempfile.TemporaryFile() as file:
        recording = Recording(
            events,
            file,
            unlabelled=_given(named, "unlabelled"),
            ignore=ignored,
            categorical=_given(named, "categorical"),
        )
        minority = _minority(recording.counts, _given(named, "minority"))
        truth = recording.is_among(minority)
        replay = Replay(recording, truth, int(warm_up * len(truth)), label_delay, alert_budget)
        _check_scorable(replay)
        sample = recording.sample(np.ones(len(recording), bool), _SAMPLE_SIZE)
        unused = _unusable_fields(sample, named)
        _check_readable(model, unused, sample)

        jobs = [(BASELINE, seed) for seed in (seeds if _takes_seed(model) else seeds[:1])]
        jobs += [(name, seed) for name in named for seed in seeds]
        runs: dict[str, list[Run]] = {name: [] for name, _ in jobs}

        def report(share: float) -> None:
            if on_progress:
                done = sum(map(len, runs.values()))
                on_progress(jobs[done][0], (done + share) / len(jobs))

        def learner(name: str, seed: int) -> Any:
            classifier = _fresh_model(model, seed, unused)
            if name == BASELINE:
                return classifier
            sampler = _for_truth(named[name]).clone({"seed": seed})
            return ResampledClassifier(sampler, classifier, calibrate=calibrate)

        for name in named:
            replay.rehearse(learner(name, seeds[0]))
        for name, seed in jobs:
            runs[name].append(replay.run(learner(name, seed), report))

        return Comparison(
            results={name: Result(tuple(runs[name])) for name in runs},
            events=len(truth),
            unlabelled=recording.unlabelled,
            scored=len(truth) - replay.first_scored,
            scored_minority=int(truth[replay.first_scored :].sum()),
            minority=minority,
            model=model if isinstance(model, str) else str(model),
            label_delay=label_delay,
            alert_budget=alert_budget,
            leaks=_leaks(recording, truth),
            unused=(*ignored, *unused),
        )


def _by_name(samplers: Mapping[str, Sampler] | Iterable[Sampler | str]) -> dict[str, Sampler]:
    if isinstance(samplers, Mapping):
        if BASELINE in samplers:
            raise SettingsError(f"the name {BASELINE!r} is taken by the run without a sampler")
        return dict(samplers)
    listed = [samplers] if isinstance(samplers, str | Sampler) else samplers
    return {str(one): build_sampler(one) if isinstance(one, str) else one for one in listed}


def _given(samplers: Mapping[str, Sampler], option: str) -> list[Any]:
    values = (value for sampler in samplers.values() for value in getattr(sampler, option) or ())
    return list(dict.fromkeys(values))


def _check(seeds: Sequence[int], label_delay: int, alert_budget: float, warm_up: float) -> None:
    if not len(seeds):
        raise SettingsError("seeds must be at least 1")
    if label_delay < 0:
        raise SettingsError(f"label_delay must be 0 or more, not {label_delay}")
    if not 0 < alert_budget <= 1:
        raise SettingsError(f"alert_budget is a share above 0 and up to 1, not {alert_budget}")
    if not 0 <= warm_up < 1:
        raise SettingsError(f"warm_up is a share from 0 to below 1, not {warm_up}")


def _check_scorable(replay: Replay) -> None:
    scored = replay.truth[replay.first_scored :]
    if scored.all() or not scored.any():
        raise ResampleError(
            f"the {len(scored):,} events after the warm-up are all on one side, minority or "
            "majority, so nothing can be scored; is the stream sorted by label?"
        )
    if replay.label_delay >= len(replay.truth):
        raise SettingsError(f"label_delay must be below the {len(replay.truth):,} events")


def _minority(counts: dict[Any, int], given: list[Any]) -> tuple[Hashable, ...]:
    """As given, or as samplers infer it: each class under a fifth of the largest, or the rarest."""
    if len(counts) < 2:
        raise ResampleError(f"two classes are needed, but the labels are {list(counts)}")
    by_text = {str(label): label for label in counts}
    for label in given:
        if label not in counts and str(label) not in by_text:
            hint = suggestion(str(label), list(by_text))
            raise SettingsError(f"no event has the minority label {label!r}; {hint}")
    if given:
        return tuple(by_text.get(str(label), label) for label in given)
    rare = tuple(label for label, count in counts.items() if count < max(counts.values()) / 5)
    return rare or (min(counts, key=counts.__getitem__),)


def _for_truth(sampler: Sampler) -> Sampler:
    """The same sampler for labels that are True for the minority and False for the rest."""
    changes: dict[str, Any] = {"minority": sampler.minority and (True,), "unlabelled": None}
    if isinstance(sampler, Chain):
        changes["steps"] = tuple(map(_for_truth, sampler.steps))
    return dataclasses.replace(sampler, **changes)


def _fresh_model(model: str | base.Classifier, seed: int, unused: Collection[Hashable]) -> Any:
    if isinstance(model, str):
        return build_model(model, seed=seed, ignore=unused)
    return compose.Discard(*unused) | model.clone() if unused else model.clone()


def _takes_seed(model: str | base.Classifier) -> bool:
    return "'seed'" in repr(_fresh_model(model, 0, ())._get_params())


def _check_readable(model: Any, unused: Collection[Hashable], sample: FieldSample) -> None:
    """Most river models stop with a bare TypeError at text or a missing value."""
    trial = _fresh_model(model, 0, unused)
    for number, x in enumerate(sample[:_TRIAL_SIZE]):
        try:
            trial.learn_one(x, number % 2 == 0)
        except (TypeError, ValueError) as error:
            raise SettingsError(
                f"the model cannot learn these events ({error}); if it takes numbers only, put "
                "stream_resample.evaluation.models.NumericInputs() before it"
            ) from error


def _unusable_fields(sample: FieldSample, samplers: Mapping[str, Sampler]) -> list[Hashable]:
    """Ids, clocks and free text, as a sampler judges them on events from all over the stream."""
    probe = TomekLinks(categorical=_given(samplers, "categorical"), window=len(sample))
    probe.resample_many(sample, [False] * len(sample))
    times = {sampler.time for sampler in samplers.values()}
    chosen = _given(samplers, "features")
    return [
        name
        for name, field in probe.fields.items()
        if (name in times or field.use == "unused")
        and name not in chosen
        and not all(is_missing(x.get(name)) for x in sample[: len(sample) // 2])
    ]


def _leaks(recording: Recording, truth: Flags) -> dict[Hashable, float]:
    positives = recording.sample(truth, _SAMPLE_SIZE)
    negatives = recording.sample(~truth, 4 * _SAMPLE_SIZE)
    negative_weight = (~truth).sum() / len(negatives) / (truth.sum() / len(positives))
    return find_leaks(positives, negatives, float(negative_weight))
