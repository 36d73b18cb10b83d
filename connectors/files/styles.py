"""How a column spells its values, so that new ones can be spelt the same way."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from .as_text import as_text

_MOST_DECIMALS = 12  # with more, a column has all that a float holds
_PARTS = re.compile(r"(\D*?)((?:\d|[.,](?=\d))(?:[\d.,'\s]*\d)?)(\D*)").fullmatch
_IS_NEGATIVE = re.compile("[-(\u2212]").search
_GROUP_MARK = re.compile(r"\d(\D)\d").search


@dataclasses.dataclass(frozen=True)
class NumberStyle:
    """`positive` and `negative` are examples, for what stands before and after the digits."""

    mark: str = "."
    group: str = ""
    fewest_decimals: int = 0
    most_decimals: int | None = None
    positive: str = "1"
    negative: str | None = None

    @classmethod
    def of(cls, cells: Sequence[str], mark: str) -> NumberStyle:
        found = [parts for cell in cells if (parts := _PARTS(cell))]
        digits = [parts[2].partition(mark) for parts in found]
        decimals = [len(fraction) for _, _, fraction in digits]
        has_exponents = any(re.search(r"\d[eE][+-]?\d", cell) for cell in cells)
        most = max(decimals, default=0)
        examples = {bool(_IS_NEGATIVE(parts[0])): parts[0] for parts in found}
        return cls(
            mark,
            next((group[1] for whole, _, _ in digits if (group := _GROUP_MARK(whole))), ""),
            min(decimals, default=0) if most <= _MOST_DECIMALS else 0,
            most if 0 < most <= _MOST_DECIMALS and not has_exponents else None,
            examples.get(False) or _unsigned(examples.get(True, "1")),
            examples.get(True),
        )

    def spelled(self, numbers: pa.Array, parents: Sequence[str | None]) -> pa.Array:
        """A number with its parent's sign takes its parent's currency too."""
        pairs = zip(numbers.to_pylist(), parents, strict=True)
        return pa.array([None if n is None else self._one(n, p) for n, p in pairs], pa.string())

    def _one(self, number: float, parent: str | None) -> str:
        if self.most_decimals is None:
            digits = f"{abs(number):,}".removesuffix(".0")
        else:
            digits = f"{abs(number):,.{self.most_decimals}f}"
            spare = min(len(digits) - len(digits.rstrip("0")), self._spare_decimals)
            digits = digits[: len(digits) - spare].removesuffix(".")
        is_negative = number < 0 and bool(digits.strip("0."))
        like = _PARTS(parent or "")
        if not like or bool(_IS_NEGATIVE(like[0])) != is_negative:
            like = _PARTS((self.negative or f"-{self.positive}") if is_negative else self.positive)
        before, after = like.group(1, 3) if like else ("-" * is_negative, "")
        return before + digits.translate({ord(","): self.group, ord("."): self.mark}) + after

    @property
    def _spare_decimals(self) -> int:
        return (self.most_decimals or 0) - self.fewest_decimals


@dataclasses.dataclass(frozen=True)
class FlagStyle:
    true: str = "true"
    false: str = "false"

    @classmethod
    def of(cls, example: str) -> FlagStyle:
        case = str.upper if example.isupper() else str.title if example.istitle() else str.lower
        return cls(case("true"), case("false"))

    def spelled(self, flags: pa.Array, parents: Sequence[str | None]) -> pa.Array:
        is_flag = pa.types.is_boolean(flags.type)
        return pc.if_else(flags, self.true, self.false) if is_flag else as_text(flags)


Style = NumberStyle | FlagStyle


def _unsigned(cell: str) -> str:
    return re.sub("[-()\u2212]", "", cell)
