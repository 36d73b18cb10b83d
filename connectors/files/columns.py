"""Decide from a column's first values what it holds, and read all its cells that way."""

import enum
import itertools

import pyarrow as pa
import pyarrow.compute as pc

from stream_resample.spelling import DATE, IDENTIFIER, MISSING_WORDS, PYTHON_NONE

from . import numerals
from .chunk import FileError, ReadOptions
from .tables import as_text, is_number, is_text

SAMPLE_SIZE = 1_000
# A column such as "1", "2", "3+" is a category, not numbers with bad cells among them.
MAX_NUMBERS_IN_CATEGORY = 20
MIN_WORD_SHARE_IN_CATEGORY = 0.1
MIN_WORDS_IN_CATEGORY = 3

_MISSING = [PYTHON_NONE] + [
    "".join(letters)
    for word in MISSING_WORDS
    for letters in itertools.product(*({letter, letter.upper()} for letter in word))
]
_TRUE, _FALSE = ["true", "1"], ["false", "0"]


class Kind(enum.Enum):
    NUMBER = "a number"
    FLAG = "true or false"
    TEXT = "text"
    DATE = "a date"
    NESTED = "an object or array"
    AS_STORED = "what the file says"


class Columns:
    """What is known of a file's columns so far.

    With `typed`, as in Parquet, text is taken at its word unless it holds decimal numbers.
    With `hand_edited`, as in CSV, a stray word among numbers is a bad cell. Elsewhere it goes on to
    the sampler, which reads it as it would from any other source.
    """

    def __init__(
        self,
        options: ReadOptions,
        *,
        typed: bool = False,
        hand_edited: bool = False,
        point_is_usual: bool = True,
    ) -> None:
        self.kinds: dict[str, Kind] = {}
        self._marks: dict[str, str] = {}
        self._given_mark = options.decimal
        self._missing = pa.array([*_MISSING, *options.missing], pa.string())
        self._hand_edited = hand_edited
        self._mixed: set[str] = set()
        self._typed = typed
        self.given_missing = options.missing
        self._point_is_usual = point_is_usual

    def mark_of(self, name: str) -> str | None:
        """The column's decimal mark: as given, as its cells show, or as all other columns agree."""
        marks = set(self._marks.values())
        agreed = marks.pop() if len(marks) == 1 else None
        return self._given_mark or self._marks.get(name) or agreed

    def study(self, name: str, cells: pa.Array, *, may_be_id: bool = True) -> None:
        """Learn what is still unknown. Study a chunk's columns before reading any of them."""
        if name not in self.kinds and (kind := self._kind_of(cells, may_be_id)):
            self.kinds[name] = kind
        undecided = self.kinds.get(name) is Kind.NUMBER and name not in self._marks
        if undecided and is_text(cells.type) and (mark := _shown_mark(self._marked(cells))):
            self._marks[name] = mark

    def read(
        self, name: str, cells: pa.Array, *, strictly: bool = False
    ) -> tuple[pa.Array, dict[int, str]]:
        """The values, null where missing, and the cause for each row that cannot be read."""
        kind = self.kinds.get(name)
        if kind is None:
            return pa.nulls(len(cells)), {}
        if kind in (Kind.AS_STORED, _native_kind(cells.type)):
            return cells, {}
        text = as_text(cells)
        if kind is Kind.NUMBER:
            mark = self._mark_for(name, text)
            if mark == "." and (numbers := numerals.parse_plain(text)) is not None:
                return numbers, {}
        text = self.cleaned(text)
        if kind is Kind.NUMBER:
            values = numerals.parse(text, mark)
        elif kind is Kind.FLAG:
            values = _flags(text)
        else:
            return pc.utf8_normalize(text, "NFC"), {}
        unread = pc.indices_nonzero(pc.and_(values.is_null(), text.is_valid()))
        if len(unread) and not strictly and self._may_hold_words(name, values, text.take(unread)):
            self._mixed.add(name)
            return pc.coalesce(as_text(values), text), {}
        causes = (_cause(name, cell, kind) for cell in text.take(unread).to_pylist())
        return values, dict(zip(unread.to_pylist(), causes, strict=True))

    def typed_if_lossless(self, name: str, text: pa.Array) -> pa.Array:
        """A CSV column for a format that has types. It stays text if any cell would change."""
        if self.kinds.get(name) in (Kind.TEXT, Kind.DATE):
            return text
        if pc.any(pc.match_substring_regex(text, numerals.LOST_IN_A_NUMBER)).as_py():
            return text
        try:
            values, unread = self.read(name, text, strictly=True)
        except FileError:
            return text
        return text if unread else values

    def _may_hold_words(self, name: str, values: pa.Array, words: pa.Array) -> bool:
        """Whole numbers may be codes, such as postcodes, of which later ones have letters."""
        if not self._hand_edited or name in self._mixed:
            return True
        is_whole = name not in self._marks and not pa.types.is_boolean(values.type)
        return is_whole and len(words.unique()) >= MIN_WORDS_IN_CATEGORY

    def cleaned(self, text: pa.Array) -> pa.Array:
        text = pc.utf8_trim_whitespace(text)
        return pc.if_else(pc.is_in(text, self._missing), None, text)

    def _kind_of(self, cells: pa.Array, may_be_id: bool) -> Kind | None:
        if not is_text(cells.type):
            if self._typed:
                return Kind.AS_STORED
            return _native_kind(cells.type)
        sample = self.cleaned(as_text(cells)).drop_null()[:SAMPLE_SIZE]
        if not len(sample):
            return Kind.AS_STORED if self._typed and cells.null_count < len(cells) else None
        if _mostly(pc.match_substring_regex(sample, DATE)):
            return Kind.DATE
        is_id = may_be_id and pc.any(pc.match_substring_regex(sample, IDENTIFIER)).as_py()
        numeric = not is_id and _holds_numbers(sample)
        if self._typed:
            return Kind.NUMBER if numeric and len(self._marked(sample)) else Kind.AS_STORED
        if numeric:
            return Kind.NUMBER
        return Kind.TEXT if _flags(sample).null_count or is_id else Kind.FLAG

    def _marked(self, text: pa.Array) -> pa.Array:
        """The first cells that hold a point or a comma."""
        characters = bytes(text.buffers()[2] or b"")
        if b"." not in characters and b"," not in characters:
            return text[:0]
        marked = as_text(text.filter(pc.match_substring_regex(text, "[.,]"))[:SAMPLE_SIZE])
        return numerals.undressed(self.cleaned(marked))

    def _mark_for(self, name: str, text: pa.Array) -> str:
        if mark := self.mark_of(name):
            return mark
        marked = self._marked(text)
        for cell in marked.filter(numerals.fits(marked, ".")).to_pylist():
            if "," in cell or not self._point_is_usual:
                raise FileError(
                    f"column {name!r}: {cell!r} may be a decimal or a number of thousands; "
                    "pass --decimal . or --decimal ,"
                )
        return "."


def _native_kind(stored: pa.DataType) -> Kind | None:
    if pa.types.is_boolean(stored):
        return Kind.FLAG
    return Kind.NUMBER if is_number(stored) else None


def _mostly(flags: pa.Array) -> bool:
    return bool(flags.true_count >= flags.false_count)


def _holds_numbers(sample: pa.Array) -> bool:
    if numerals.parse_plain(sample) is not None:
        return True
    numeric = numerals.looks_numeric(sample)
    distinct_numbers = len(sample.filter(numeric).unique())
    enough_words = max(MIN_WORDS_IN_CATEGORY, MIN_WORD_SHARE_IN_CATEGORY * len(sample))
    if distinct_numbers <= MAX_NUMBERS_IN_CATEGORY and numeric.false_count >= enough_words:
        return False
    return _mostly(numeric) or 2 * distinct_numbers >= len(sample.unique())


def _shown_mark(marked: pa.Array) -> str | None:
    """The mark with which more cells are numbers. "1,234" counts for both."""
    points, commas = (numerals.fits(marked, mark).true_count for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def _flags(text: pa.Array) -> pa.Array:
    lower = pc.ascii_lower(text)
    known = pc.is_in(lower, pa.array(_TRUE + _FALSE))
    return pc.if_else(known, pc.is_in(lower, pa.array(_TRUE)), None)


def _cause(name: str, cell: str, kind: Kind) -> str:
    return (
        f"column {name!r}: {cell[:60]!r} is not {kind.value} "
        "(see --missing, --categorical and --ignore)"
    )
