"""The records that iterators hold: mappings, or pydantic models."""

from collections.abc import Callable, Mapping
from typing import Any

import pydantic

from stream_resample.errors import BadEventError

OnBadEvent = Callable[[Any, BadEventError], None]


def fields_of(record: Any) -> dict[Any, Any]:
    """A new dict, so that the caller's record is left as it was."""
    if isinstance(record, pydantic.BaseModel):
        # Models inside it become dicts too, so that their fields are read.
        return {n: fields_of(v) if isinstance(v, pydantic.BaseModel) else v for n, v in record}
    if not isinstance(record, dict | Mapping):
        raise BadEventError("record", f"a {type(record).__name__} has no named fields")
    return dict(record)
