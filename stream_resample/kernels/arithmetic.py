"""`exp` and `log` from additions, multiplications and divisions, which round alike everywhere.

The C library and NumPy pick their versions by processor, and those differ in the last bit. One bit
of a keep probability can change a verdict, and with it every later one.
"""

import math

import numpy as np

from stream_resample.kernels.compiled import compiled
from stream_resample.kernels.structs import Array

# log(2) in two parts. The first has so few bits that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
_EXP_TERMS = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_LOG_TERMS = tuple(2 / n for n in range(21, 1, -2))
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))


@compiled
def exp(x: float) -> float:
    """For x from -700 to 700."""
    exponent = np.rint(x * (1 / _LN2_HIGH))
    rest, series = x - exponent * _LN2_HIGH - exponent * _LN2_LOW, 0.0
    for term in _EXP_TERMS:
        series = series * rest + term
    power = np.int64((int(exponent) + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float64)
    return series * power


@compiled
def log(x: float) -> float:
    """For finite x of 1e-300 or more."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
    ratio, series = (mantissa - 1) / (mantissa + 1), 0.0
    for term in _LOG_TERMS:  # 2 atanh(ratio), but for its first term
        series = (series + term) * (ratio * ratio)
    return exponent * _LN2_HIGH + (2 * ratio + (ratio * series + exponent * _LN2_LOW))


@compiled
def count_below(ascending: Array, value: float) -> int:
    """Numba's `searchsorted` would import SciPy each time that its caller is loaded."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low
