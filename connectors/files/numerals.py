"""Numbers as people write them: 1234.5, "1,234.5", "1.234,5", "$12.50", "(3.20)"."""

import pyarrow as pa
import pyarrow.compute as pc

from stream_resample.spelling import IDENTIFIER

OTHER_MARK = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(([{OTHER_MARK[mark]}]\d{{3}})+|([ ']\d{{3}})+)"
    unsigned = rf"((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    return rf"^[+-]?({unsigned}|(?i:inf|infinity))$"


_PATTERNS = {mark: _pattern(mark) for mark in OTHER_MARK}
_DECIMAL_WITH_UNIT = r"^(\pL{1,3} )?[+-]?[\d.,]*\d[.,]\d+ ?[\pL/°]{0,6}$"
_SYMBOLS = "[$€£¥₹%]"
_REWRITES = [
    ("\u2212", "-"),
    (rf" ?{_SYMBOLS} ?", ""),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
]
LOST_IN_A_NUMBER = f"{IDENTIFIER}|{_SYMBOLS}"


def parse_plain(text: pa.Array) -> pa.Array | None:
    """Integers or floats, if every cell is spelled as programs spell them."""
    # A cast that fails is slow, so a few cells go first.
    for kind in (pa.int64(), pa.float64()):
        try:
            text.slice(0, 32).cast(kind)
            return text.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def parse(text: pa.Array, mark: str) -> pa.Array:
    """Read cells whose decimal mark is `mark`. One that is no such number becomes null."""
    swapped = text if mark == "." else _comma_as_point(text)
    if swapped is not None and (numbers := parse_plain(swapped)) is not None:
        return numbers
    bare = undressed(text)
    valid = pc.if_else(fits(bare, mark), bare, None)
    digits = pc.replace_substring_regex(valid, rf"^\+|[{OTHER_MARK[mark]} ']", "")
    return parse_plain(pc.replace_substring(digits, ",", "."))


def _comma_as_point(text: pa.Array) -> pa.Array | None:
    has_point = pc.any(pc.match_substring(text, ".")).as_py()
    return None if has_point else pc.replace_substring(text, ",", ".")


def undressed(text: pa.Array) -> pa.Array:
    """Without currency and percent signs, and with a plain minus in front."""
    text = pc.utf8_normalize(text, "NFKC")
    for pattern, replacement in _REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def fits(bare: pa.Array, mark: str) -> pa.Array:
    return pc.match_substring_regex(bare, _PATTERNS[mark])


def looks_numeric(text: pa.Array) -> pa.Array:
    """Which cells are meant as numbers. "12.5 kg" is, though it cannot be read as one."""
    bare = undressed(text)
    with_unit = pc.match_substring_regex(bare, _DECIMAL_WITH_UNIT)
    return pc.or_(pc.or_(fits(bare, "."), fits(bare, ",")), with_unit)
