"""Replay one stream through no sampling and through each sampler, and score the models."""

from __future__ import annotations

import dataclasses
import itertools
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
from stream_resample.evaluation.report import Comparison
from stream_resample.evaluation.results import BASELINE, Result, Run
from stream_resample.events.choice import FieldChoice
from stream_resample.events.records import flatten
from stream_resample.events.values import Kind, read
from stream_resample.learning.classifier import ResampledClassifier
from stream_resample.methods import build_sampler, option_names
from stream_resample.options import Options
from stream_resample.samplers.base import Chain, Sampler
from stream_resample.samplers.tomek import TomekLinks
from stream_resample.selection.order import LabelOrder

DEFAULT_METHODS = ("random", "soft-nearmiss")
DEFAULT_MIX = 5.0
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
    Methods that are given by name all get one mix, `DEFAULT_MIX`.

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
    options = Options(
        unlabelled=_given(named, "unlabelled"),
        minority=_given(named, "minority") or None,
        ignore=ignored,
    )
    with tempfile.TemporaryFile() as file:
        recording = Recording(events, file, options)
        _check_labels(order := recording.order)
        truth = recording.truth
        replay = Replay(recording, truth, int(warm_up * len(truth)), label_delay, alert_budget)
        _check_scorable(replay)
        chosen = recording.some(np.ones(len(truth), bool), _SAMPLE_SIZE)
        chosen |= recording.some(truth, _SAMPLE_SIZE // 10)
        sample = recording.at(chosen)
        unused, recording.categories = _unused_and_coded(sample, truth[chosen], named)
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
            unlabelled=order.unlabelled,
            scored=len(truth) - replay.first_scored,
            scored_minority=int(truth[replay.first_scored :].sum()),
            minority=tuple(itertools.compress(order.labels.names, order.protected)),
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
    return {str(one): at_one_mix(one) if isinstance(one, str) else one for one in listed}


def at_one_mix(method: str, **options: Any) -> Sampler:
    """The method at `DEFAULT_MIX`, if it aims at a mix and `options` name no other."""
    mix = {"majority_per_minority": DEFAULT_MIX}
    aims_at_a_mix = "majority_per_minority" in option_names(method)
    sampler: Sampler = build_sampler(method, **(mix if aims_at_a_mix else {}) | options)
    return sampler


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


def _check_labels(order: LabelOrder) -> None:
    order.check()
    if order.protected.all() or not order.protected.any():
        sizes = dict(zip(order.labels.names, order.sizes.tolist(), strict=True))
        raise ResampleError(
            f"two classes are needed, one of them the larger or named as minority; found {sizes}"
        )
    if order.is_grouped:
        raise ResampleError(
            "the events are grouped or sorted by label, so a replay in their order would say "
            "nothing about a real stream; sort them by time, or shuffle them if they have none"
        )


def _for_truth(sampler: Sampler) -> Sampler:
    """The same sampler for labels that are True for the minority and False for the rest."""
    changes: dict[str, Any] = {"minority": sampler.minority and (True,), "unlabelled": None}
    changes["ignore"] = None  # those fields are not in the recording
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


def _unused_and_coded(
    sample: FieldSample, truth: Flags, samplers: Mapping[str, Sampler]
) -> tuple[list[Hashable], list[Hashable]]:
    """Ids, clocks and free text, and categories that hold numbers, as a sampler judges them."""
    named = FieldChoice(_given(samplers, "features"), categorical=_given(samplers, "categorical"))
    probe = TomekLinks(categorical=named.categorical.given, minority=True, window=len(sample))
    probe.resample_many(sample, truth)
    events, times = list(map(flatten, sample)), {sampler.time for sampler in samplers.values()}
    unused, coded = [], []
    for name, field in probe.fields.items():
        readings = [read(x.get(name)) for x in events]
        if name in times or field.use == "unused":
            is_known = any(kind for kind, _ in readings[: len(readings) // 2])
            unused += [name] * (is_known and not named.features.covers(name, probe.fields))
        elif field.use == "category" and len(set(readings)) > 2:
            coded += [name] * any(kind is Kind.NUMBER for kind, _ in readings)
    return unused, coded


def _leaks(recording: Recording, truth: Flags) -> dict[Hashable, float]:
    sides = (recording.some(truth, _SAMPLE_SIZE), recording.some(~truth, 4 * _SAMPLE_SIZE))
    positives, negatives = (list(map(flatten, recording.at(side))) for side in sides)
    negative_weight = (~truth).sum() / len(negatives) / (truth.sum() / len(positives))
    return find_leaks(positives, negatives, float(negative_weight))
