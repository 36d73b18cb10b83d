"""Samplers by the names that the command line and config files use. Quick to import."""

from __future__ import annotations

import dataclasses
import difflib
from typing import TYPE_CHECKING, Any

import stream_resample
from stream_resample.errors import SettingsError

if TYPE_CHECKING:
    from stream_resample.samplers.base import Sampler

METHODS = {
    "random": "RandomUnderSampler",
    "soft-nearmiss": "SoftNearMiss",
    "nearmiss": "NearMiss",
    "tomek": "TomekLinks",
    "enn": "EditedNearestNeighbours",
    "renn": "RepeatedEditedNearestNeighbours",
    "allknn": "AllKNN",
    "cnn": "CondensedNearestNeighbour",
    "oss": "OneSidedSelection",
    "ncr": "NeighbourhoodCleaningRule",
    "instance-hardness": "InstanceHardnessThreshold",
    "random-over": "RandomOverSampler",
    "smote": "SMOTE",
    "borderline-smote": "BorderlineSMOTE",
    "svm-smote": "SVMSMOTE",
    "adasyn": "ADASYN",
    "smote-enn": "SMOTEENN",
    "smote-tomek": "SMOTETomek",
    "class-weights": "ClassWeights",
}
DEFAULT_METHOD = "soft-nearmiss"


def build_sampler(method: str = DEFAULT_METHOD, **options: Any) -> Sampler:
    """Make a sampler from its name, or a chain from names joined by `|`.

    In a chain, each option goes to every step that has it.
    """
    kinds = [_sampler_class(name.strip()) for name in method.split("|")]
    accepted = [{field.name for field in dataclasses.fields(kind)} for kind in kinds]
    known = sorted(set().union(*accepted))
    for name in options:
        if name not in known:
            raise SettingsError(f"{method} has no option {name!r}; {suggestion(name, known)}")
    steps = [
        kind(**{name: value for name, value in options.items() if name in names})
        for kind, names in zip(kinds, accepted, strict=True)
    ]
    return steps[0] if len(steps) == 1 else stream_resample.Chain(steps=tuple(steps))


def suggestion(mistyped: str, choices: list[str]) -> str:
    """The end of an error message: the nearest choice, or else the first few."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(mistyped.lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[close[0]]!r}?"
    return f"choose from {', '.join(choices[:25])}{', ...' if len(choices) > 25 else ''}"


def _sampler_class(name: str) -> type[Sampler]:
    if name not in METHODS:
        raise SettingsError(f"no method is called {name!r}; {suggestion(name, list(METHODS))}")
    kind: type[Sampler] = getattr(stream_resample, METHODS[name])
    return kind
