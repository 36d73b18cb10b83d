"""Numbers from the bytes of delimited rows, where it is quick to find the nearest float.

Up to 15 digits and a power of ten up to 22 are both exact floats, so one operation gives it
(Clinger, 1990). Up to 18 digits take twice the precision. Digits are read eight at a time.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from stream_resample.kernels.compiled import inlined, kernel
from stream_resample.kernels.structs import Array

# What a column has been seen to hold. Each includes those before it.
WHOLE, DECIMAL, OTHER = 0, 1, 3

_POWERS = np.array([float(10**n) for n in range(23)])
_SIGNS = np.array([1.0, -1.0])  # looked up, since a branch on the sign is hard to predict
_WHOLE_POWERS = np.array([10**n for n in range(9)], np.uint64)
_TOO_LONG = np.uint64(10**18)
_ROOM = _TOO_LONG // _WHOLE_POWERS
_QUOTE, _MINUS, _PLUS, _POINT, _RETURN, _E = b'"-+.\re'
_U = np.uint64


@inlined
def _eight_digits(words: Array, at: int, value: np.uint64) -> tuple[int, np.uint64]:
    """Where the digits from `at` end, or the first eight do, and `value` with them appended."""
    word = words[_U(at)] ^ _U(0x3030303030303030)
    others = ((word + _U(0x7676767676767676)) | word) & _U(0x8080808080808080)
    count = _U(trailing_zeros(others)) >> _U(3)
    word = (word << (_U(32) - _U(4) * count)) << (_U(32) - _U(4) * count)
    word = ((word * _U(10 * 2**8 + 1)) >> _U(8)) & _U(0x00FF00FF00FF00FF)
    word = ((word * _U(100 * 2**16 + 1)) >> _U(16)) & _U(0x0000FFFF0000FFFF)
    word = (word * _U(10_000 * 2**32 + 1)) >> _U(32)
    value = value * _WHOLE_POWERS[count] + word if value < _ROOM[count] else _TOO_LONG
    return at + int(np.int64(count)), value


@inlined
def _halves(number: float) -> tuple[float, float]:
    """Two floats of 26 bits, whose products are exact (Dekker, 1971)."""
    scaled = number * (2**27 + 1.0)
    high = scaled - (scaled - number)
    return high, number - high


@inlined
def _long_quotient(value: int, divisor: float) -> float:
    """NaN if it is so near the middle between two floats that twice the precision cannot tell."""
    high = float(value)
    rough = high / divisor
    product = rough * divisor
    (a, b), (c, d) = _halves(rough), _halves(divisor)
    lost = ((a * c - product) + a * d + b * c) + b * d
    correction = ((high - product) - lost + float(value - np.int64(high))) / divisor
    nearest = rough + correction
    error = correction - (nearest - rough)
    return nearest if nearest + error * 1.000001 == nearest else np.nan


@inlined
def _number(data: Array, words: Array, start: int, end: int) -> tuple[float, int]:
    if start == end:
        return np.nan, WHOLE
    is_negative = int(data[_U(start)] == _MINUS)
    start += is_negative
    at, value = _eight_digits(words, start, _U(0))
    if at == start + 8:
        at, value = _eight_digits(words, at, value)
    count, power, kind = at - start, 0, WHOLE
    if at < end and data[_U(at)] == _POINT:
        point = at + 1
        at, value = _eight_digits(words, point, value)
        at, value = _eight_digits(words, at, value)  # cheaper than a branch that is hard to predict
        if at == point + 16:
            at, value = _eight_digits(words, at, value)
        count, power, kind = count + at - point, point - at, DECIMAL
    if at < end and data[_U(at)] | 32 == _E:
        sign = data[_U(at + 1)]
        first = at + 1 + int(sign == _MINUS or sign == _PLUS)  # noqa: SIM109 (slow to compile)
        at, exponent = _eight_digits(words, first, _U(0))
        power += int(np.int64(exponent)) * (-1 if sign == _MINUS else 1)
        kind = DECIMAL if 0 < at - first < 4 else OTHER
    if at != end or not count or not -22 <= power <= 22:
        return np.nan, OTHER
    if value <= _U(2**53):
        number = float(np.int64(value))
        number = number / _POWERS[_U(-power)] if power <= 0 else number * _POWERS[_U(power)]
    else:
        if power >= 0 or value >= _TOO_LONG:
            return np.nan, OTHER
        number = _long_quotient(int(np.int64(value)), _POWERS[_U(-power)])
        kind = kind if number == number else OTHER
    return number * _SIGNS[_U(is_negative)], kind


@kernel
def parse_rows(
    data: Array, words: Array, ends: Array, slots: Array, numbers: Array, kinds: Array
) -> None:
    """Fill `numbers[slot]` and raise `kinds[slot]`, for each column whose slot is not negative.

    `ends` has a bit for each byte of `data` that ends a cell. `words[n]` is the eight bytes from
    `data[n]`, and there is one for every n. An empty cell is NaN.
    """
    place, bits, start = 0, ends[0], 0
    for row in range(numbers.shape[1]):
        for column in range(len(slots)):
            while not bits:
                place += 1
                bits = ends[_U(place)]
            end = 64 * place + int(np.int64(trailing_zeros(bits)))
            bits &= bits - _U(1)
            slot = slots[column]
            if slot >= 0 and kinds[_U(slot)] != OTHER:
                last = end - int(end > start and data[_U(end - 1)] == _RETURN)
                if data[_U(start)] == _QUOTE:
                    start, last = start + 1, last - 1
                numbers[_U(slot), row], kind = _number(data, words, start, last)
                kinds[_U(slot)] |= kind
            start = end + 1
