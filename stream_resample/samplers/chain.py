"""Samplers made of other samplers."""

import copy
import dataclasses
from typing import Annotated, Any

from pydantic import Field

from stream_resample.errors import SettingsError
from stream_resample.flow.finished import DataSet
from stream_resample.samplers.base import Method, Sampler
from stream_resample.samplers.options import Options

# These describe the stream and not a method, so a chain has one value for each.
_STREAM_OPTIONS = ("minority", "unlabelled", "features", "ignore", "categorical", "time")
_SHARED_OPTIONS = tuple(field.name for field in dataclasses.fields(Options))


class Composite(Sampler):
    """Methods in a row, each seeing what the one before emits. A subclass fills in `_methods`."""

    def _shared(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SHARED_OPTIONS}

    def _finish(self, data: DataSet) -> DataSet:
        for method in self._methods():
            data = method._finish(data)
        return data


class Chain(Composite):
    """Samplers in a row: `a | b` is `Chain(steps=(a, b))`.

    Class roles are decided once, on the chain's input. Each step has its own windows and lookahead,
    counted in its own arrivals. Keep probabilities and class weights multiply, shifts add, and
    indexes refer to the chain's input.

    An option that the chain changes goes to every step. `minority`, `unlabelled`, `features`,
    `ignore`, `categorical` and `time` describe the stream, so giving one to any step gives it to
    all. The steps are copied, and the chain starts with no events.

    Examples
    --------
    >>> from stream_resample import SMOTE, RandomUnderSampler
    >>> RandomUnderSampler(majority_per_minority=10) | SMOTE(majority_per_minority=2)
    RandomUnderSampler(majority_per_minority=10.0) | SMOTE(majority_per_minority=2.0)
    """

    steps: Annotated[tuple[Sampler, ...], Field(min_length=1)] = ()

    def __post_init__(self) -> None:
        if not self.steps:
            raise SettingsError("steps is empty; a chain needs at least one sampler")
        for step in self.steps:
            if "_flow" in vars(step) and step._flow.next_index:
                raise SettingsError(f"{step} has already seen events; put its clone() in the chain")
        # Copies, since a step's estimator will learn from this chain's stream.
        vars(self)["steps"] = tuple(type(s)(**copy.deepcopy(s._options())) for s in self.steps)
        for name in _STREAM_OPTIONS:
            values = [getattr(sampler, name) for sampler in (self, *self.steps)]
            given = list(dict.fromkeys(value for value in values if value is not None))
            if len(given) > 1:
                raise SettingsError(f"a chain takes one {name}, but its steps have {given}")
            vars(self)[name] = given[0] if given else None
        super().__post_init__()

    def _get_params(self) -> dict[str, Any]:
        return super()._get_params() | {"steps": tuple(step.clone() for step in self.steps)}

    def __repr__(self) -> str:
        if self._changed_options().keys() <= {"steps", *_STREAM_OPTIONS}:
            return " | ".join(map(repr, self.steps))
        return super().__repr__()

    def _methods(self) -> list[Method]:
        shared = {n: value for n, value in self._changed_options().items() if n != "steps"}
        methods = []
        for number, step in enumerate(self.steps):
            seed: dict[str, Any] = {} if self.seed is None else {"seed": self.seed + (number << 32)}
            methods += dataclasses.replace(step, **shared | seed)._methods()
        return methods
