"""The options that every sampler shares, and how all options are declared and checked."""

import dataclasses
import datetime
import functools
import typing
from collections.abc import Callable, Hashable
from typing import Annotated, Any, dataclass_transform

import numpy as np
import pydantic
from pydantic import BeforeValidator, Field, WrapValidator

from stream_resample.durations import duration_seconds
from stream_resample.errors import SettingsError, suggestion
from stream_resample.events.choice import FieldChoice
from stream_resample.methods import BUDGETS
from stream_resample.spelling import label_identity

MAX_WINDOW = 10_000_000
_COUNTERPARTS = {  # of imbalanced-learn's options
    "random_state": "use seed",
    "sampling_strategy": "use majority_per_minority for a mix, or minority for the classes to keep",
    "replacement": "a row is kept once at most, with a known probability",
    **dict.fromkeys(
        ("smote", "enn", "tomek"), "chain your own steps, as in SMOTE() | TomekLinks()"
    ),
}


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed")
    return value.total_seconds() if isinstance(value, datetime.timedelta) else _plain(value)


def _duration(value: Any, check_seconds: Callable[[float], float]) -> float | datetime.timedelta:
    """A bare number stays one, since it is in the unit of the field with the time."""
    has_unit = isinstance(value, datetime.timedelta) or str(value).strip()[-1:].isalpha()
    seconds = check_seconds(duration_seconds(_number(value)))
    return datetime.timedelta(seconds=seconds) if has_unit else seconds


def _share(value: Any) -> Any:
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip().removesuffix("%")) / 100
    return _number(value)


def _several(value: Any) -> tuple[Any, ...] | None:
    """One name or label, or a collection of them, as a tuple."""
    if value is None:
        return None
    if isinstance(value, str | bytes) or not hasattr(value, "__iter__"):
        return (_plain(value),)
    items = tuple(map(_plain, sorted(value, key=str) if isinstance(value, set) else value))
    if not all(isinstance(item, Hashable) for item in items):
        raise ValueError("it should be one value or a flat list of them")
    return items


Count = Annotated[int, Field(ge=1, le=MAX_WINDOW), BeforeValidator(_number)]
Delay = Annotated[int, Field(ge=0, le=MAX_WINDOW), BeforeValidator(_number)]
Duration = Annotated[float, Field(gt=0), WrapValidator(_duration)]
Seed = Annotated[int, BeforeValidator(_number)]
Neighbours = Annotated[int, Field(ge=1, le=1000), BeforeValidator(_number)]
Mix = Annotated[float, Field(ge=0.001, allow_inf_nan=False), BeforeValidator(_number)]
Share = Annotated[float, Field(gt=0, le=1), BeforeValidator(_share)]
Size = Annotated[int, Field(ge=1), BeforeValidator(_number)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_number)]
Several = Annotated[Any, BeforeValidator(_several)]


@dataclass_transform(kw_only_default=True, eq_default=False)
class Configured:
    """A subclass's annotated attributes become keyword options, checked at construction.

    Text in an annotation describes the option on the command line. One class's is enough.
    """

    __dataclass_fields__: typing.ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, kw_only=True, eq=False, repr=False)
        assign = cls.__init__

        @functools.wraps(assign)
        def checked_init(self: Any, **options: Any) -> None:
            checked = {name: _checked(cls, name, value) for name, value in options.items()}
            assign(self, **_with_one_budget(checked))

        cls.__init__ = checked_init  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dataclass_fields__ and name in vars(self):
            raise SettingsError(f"{name} is fixed at construction; use clone({{{name!r}: ...}})")
        super().__setattr__(name, value)


def _with_one_budget(options: dict[str, Any]) -> dict[str, Any]:
    """`majority_per_minority` is None under another budget, and otherwise has its default."""
    given = [name for name in BUDGETS if options.get(name) is not None]
    if len(given) > 1:
        raise SettingsError(f"{' and '.join(given)} exclude each other; give one budget")
    others = {name: value for name, value in options.items() if name not in BUDGETS}
    return others | {BUDGETS[0]: None, given[0]: options[given[0]]} if given else others


def _checked(cls: type[Configured], name: str, value: Any) -> Any:
    fields = cls.__dataclass_fields__
    if name not in fields or name.startswith("_"):
        known = [field.name for field in dataclasses.fields(cls)]
        hint = _COUNTERPARTS.get(name) or suggestion(name, known)
        raise SettingsError(f"{cls.__name__} has no option {name!r}; {hint}")
    if value is fields[name].default:
        return value
    try:
        return _adapter(fields[name]).validate_python(value)
    except pydantic.ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input", "it")
        raise SettingsError(f"{name}={value!r} cannot be used: {cause}") from None


@functools.cache
def _adapter(field: dataclasses.Field[Any]) -> pydantic.TypeAdapter[Any]:
    hint: Any = field.type
    return pydantic.TypeAdapter(hint, config={"arbitrary_types_allowed": True})


class Options(Configured):
    """See `Sampler` for what each means."""

    window: Annotated[Count, "Recent events that can be neighbours."] = 10_000
    minority_window: Annotated[Count, "Minority events held however old."] = 200
    lookahead: Annotated[Delay, "Later events to wait for before a verdict."] = 0
    max_age: Annotated[Duration | None, "Expire neighbours older than this, such as 30d."] = None
    time: Annotated[Hashable | None, "The field with the event time."] = None
    unlabelled: Annotated[Several, "Labels that mean 'not known'."] = None
    minority: Annotated[Several, "Labels never to drop. Inferred unless given."] = None
    scale: Annotated[bool, "Standardise numbers for distances."] = True
    features: Annotated[Several, "The only fields to use. Inferred unless given."] = None
    ignore: Annotated[Several, "Fields never to use, such as leaks of the label."] = None
    categorical: Annotated[Several, "Fields that are categories, even if numeric."] = None
    seed: Annotated[Seed | None, "Makes a run repeatable."] = None

    def __post_init__(self) -> None:
        if self.max_age is not None and self.time is None:
            raise SettingsError("max_age needs time, the name of the field with the event time")
        for name in ("features", "minority"):
            if getattr(self, name) == ():
                raise SettingsError(f"{name} is empty; leave it out to have it inferred")
        self.field_choice = FieldChoice(self.features, self.ignore, self.categorical, self.time)
        if self.features and not any(map(self.field_choice.reads, self.features)):
            raise SettingsError("every field in features is also in ignore")
        unlabelled = set(map(label_identity, self.unlabelled or ()))
        for label in self.minority or ():
            identity = label_identity(label)
            if identity in unlabelled or (identity is None and not isinstance(label, str)):
                raise SettingsError(f"{label!r} cannot be both the minority and unlabelled")
