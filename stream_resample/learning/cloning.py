"""Cloning for river classifiers whose learned state is not in plain attributes."""

import copy
from typing import Any, Self

from river import base

from stream_resample.errors import SettingsError


class WholeClones(base.Base):
    """With `include_attributes`, a clone is a deep copy."""

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        if not include_attributes:
            return super().clone(new_params)
        if new_params:
            raise SettingsError("a trained model cannot be cloned with other parameters")
        return copy.deepcopy(self)
