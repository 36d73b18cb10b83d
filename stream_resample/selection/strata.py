"""What every way of selecting has: a form for a stream, and one for a finished data set."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stream_resample.errors import SettingsError
from stream_resample.kernels.context import Context
from stream_resample.kernels.structs import Array


@dataclasses.dataclass(frozen=True)
class Strata:
    """The class of each row of a finished data set, and which classes are protected."""

    codes: Array
    protected: Array

    @functools.cached_property
    def sizes(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.protected))

    @property
    def minority_size(self) -> int:
        return int(self.sizes[self.protected].sum())

    @property
    def minority_rows(self) -> Array:
        return np.flatnonzero(self.protected[self.codes])

    def majority_classes(self) -> list[Array]:
        """The rows of each class that is not protected."""
        return [np.flatnonzero(self.codes == code) for code in np.flatnonzero(~self.protected)]


class Budget(NamedTuple):
    """A `keep` or a `size` that is not 0 takes the place of `mix`."""

    mix: float = 1.0
    keep: float = 0.0
    size: int = 0

    def quota(self, strata: Strata, count: int) -> int:
        """How many rows to keep of a majority class that has `count`."""
        minority = strata.minority_size
        if not self.size:
            return math.floor((self.keep * count or self.mix * minority) + 1e-9)
        return self.places(minority) * count // int(strata.sizes[~strata.protected].sum())

    def places(self, minority: int) -> int:
        """What `size` leaves for the majority."""
        if minority > self.size:
            raise SettingsError(
                f"size is {self.size:,}, but the minority alone has {minority:,} events, and none "
                "of those is ever dropped"
            )
        return self.size - minority


class Choice(NamedTuple):
    """The rows to keep. The rest are one value, or one for each row of the data set."""

    rows: Array
    keep_probability: Any = 1.0
    shift: Any = math.nan
    class_weight: Any = 1.0


class Selection(NamedTuple):
    online: Callable[[Context, Any, float], bool]
    """Compiled. Whether to keep the judged event, given the rule and its score."""
    offline: Callable[[Array, Strata, Budget, np.random.Generator], Choice]
    """Given every row's score, and the budget."""
    remembers_scores: bool = False
    """Whether it needs those of the last `window` events."""
