"""Selection with no budget, for the methods that clean: a score above zero flags an event."""

from typing import Any

import numpy as np

from stream_resample.kernels.compiled import inlined
from stream_resample.kernels.context import Context
from stream_resample.kernels.structs import Array
from stream_resample.selection.strata import Budget, Choice, Selection, Strata


@inlined
def _unflagged(context: Context, rule: Any, score: float) -> bool:
    return not score > 0


def _unflagged_rows(scores: Array, strata: Strata, budget: Budget, generator: Any) -> Choice:
    return Choice(np.flatnonzero(~(scores > 0)))


UNFLAGGED = Selection(_unflagged, _unflagged_rows)
