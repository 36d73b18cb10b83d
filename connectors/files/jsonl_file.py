"""Read JSON Lines: one object on each line, with fields that may come and go."""

import itertools
import json
from collections.abc import Collection, Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from .chunk import BadRow, Chunk, FileError, Format, check_column_names, wanted_columns
from .opening import TextSource, split_lines
from .tables import to_json

MAX_DEPTH = 100

_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is the limit"
_decode = msgspec.json.Decoder().decode


class JsonLinesReader:
    format: Format = "jsonl"
    only: Collection[str] | None = None

    def __init__(self, source: TextSource) -> None:
        self._source = source
        self.share_read = source.share_read
        self._next_line = 1
        self._names: dict[str, Any] = {}  # an ordered set

    def chunks(self) -> Iterator[Chunk]:
        block = self._source.read_block()
        if block.lstrip().startswith("["):
            raise FileError(
                "the file is a JSON array, not JSON Lines with an object on each line; "
                "`jq -c '.[]'` converts it"
            )
        while True:
            yield self._parse(split_lines(block))
            if not (block := self._source.read_block()):
                return

    def _parse(self, lines: list[str]) -> Chunk:
        numbers, records, texts, bad = [], [], [], []
        for number, line in enumerate(lines, start=self._next_line):
            if text := line.strip():
                try:
                    records.append(decode_record(text))
                except ValueError as error:
                    bad.append(BadRow(number, str(error), text))
                else:
                    numbers.append(number)
                    texts.append(text)
        self._next_line += len(lines)
        for record in records:
            self._names.update(record)
        check_column_names(list(self._names))
        columns, nested = dict.fromkeys(self._names, pa.nulls(len(records))), set()
        for name in wanted_columns(self._names, self.only):
            values = list(map(dict.get, records, itertools.repeat(name)))
            types = set(map(type, values)) - {type(None)}
            columns[name] = _column(values, types)
            if types and types <= {dict, list}:
                nested.add(name)
        starts = np.array(numbers, np.int64)
        return Chunk(
            starts, pa.table(columns), pa.array(texts, pa.string()), bad, frozenset(nested)
        )


def decode_record(text: str) -> dict[str, Any]:
    """Decode one line, or raise a ValueError that says why not."""
    try:
        try:
            record = _decode(text)
        except msgspec.DecodeError:
            # Python's json module writes NaN and Infinity, which strict decoders refuse.
            record = json.loads(text)
            to_json(record)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error.msg} at character {error.pos + 1}") from None
    except UnicodeError:
        raise ValueError("not valid JSON: half of a surrogate pair") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if not isinstance(record, dict):
        raise ValueError("not a JSON object")
    may_be_deep = "[" in text or text.find("{", 1) > 0
    if may_be_deep and text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(record):
        raise ValueError(_TOO_DEEP)
    return record


def _is_too_deep(record: dict[str, Any]) -> bool:
    level: list[Any] = [record]
    for _ in range(MAX_DEPTH):
        contents = (item.values() if isinstance(item, dict) else item for item in level)
        level = [value for values in contents for value in values if isinstance(value, dict | list)]
    return bool(level)


def _column(values: list[Any], types: set[type]) -> pa.Array:
    """One type for all values. Where JSON's types are mixed, or too wide for Arrow, it is text."""
    if types <= {int, float} or types in ({str}, {bool}):
        try:
            return pa.array(values, pa.float64() if float in types else None)
        except (OverflowError, pa.ArrowInvalid):
            pass
    texts = [value if value is None or type(value) is str else _spelled(value) for value in values]
    return pa.array(texts, pa.string())


def _spelled(value: Any) -> str:
    return repr(value) if type(value) is float else to_json(value)
