"""How much each field should count in a distance that is meant to tell two classes apart."""

import math

import numpy as np

from stream_resample.events.fields import Use
from stream_resample.kernels.arithmetic import exp, log
from stream_resample.kernels.compiled import compiled, kernel
from stream_resample.kernels.metric import TEXT
from stream_resample.kernels.structs import Array

_BINS = 7
_NOISE_MARGIN = 1.5  # times what chance alone would give
_POWER = 0.8
_BASELINE = 0.2  # so that a field that matters only along with others still counts


def emphasised(fields: Array, minority: Array, majority: Array) -> Array:
    """`fields`, with an emphasis from 0 to 1 that grows with how two samples of rows differ."""
    used = (fields["use"] > Use.ABSENT.value) & (fields["use"] < Use.CLOCK.value)
    if not (len(minority) and len(majority) and used.any()):
        return fields
    numeric = fields["use"] == Use.NUMBER.value
    missing = np.where(numeric, fields["centre"], -math.inf)
    limits = np.where(numeric, TEXT, math.inf)
    samples = [
        np.where(np.abs(rows) < limits, rows, missing).T.copy() for rows in (minority, majority)
    ]
    excess, noise = np.zeros((2, len(fields)))
    _compare(np.sort(samples[0]), np.sort(samples[1]), numeric, excess, noise)
    terms = np.append(excess, max(math.fsum(noise[used]) / used.sum(), 1e-6))
    _raise_to_power(terms)
    emphasis = terms[:-1] + _BASELINE * terms[-1]
    fields["emphasis"] = emphasis / emphasis[used].max()
    return fields


@kernel
def _raise_to_power(values: Array) -> None:
    for i in range(len(values)):
        values[i] = exp(_POWER * log(values[i])) if values[i] > 1e-100 else 0.0


@kernel
def _compare(minority: Array, majority: Array, numeric: Array, excess: Array, noise: Array) -> None:
    for column in range(len(numeric)):
        bin_mass = 2 / _BINS if numeric[column] else 0.0
        divergence, bins = _divergence(minority[column], majority[column], bin_mass)
        noise[column] = (bins - 1) * (1 / minority.shape[1] + 1 / majority.shape[1]) / 4
        excess[column] = max(divergence - _NOISE_MARGIN * noise[column], 0.0)


@compiled
def _divergence(left: Array, right: Array, bin_mass: float) -> tuple[float, int]:
    """Triangular discrimination, from 0 to 1, between two sorted samples, and the bins it took.

    A bin closes once it holds `bin_mass` of the two samples together, or before a value that does.
    """
    divergence, bins = 0.0, 0
    i = j = 0
    p = q = 0.0
    while True:
        value = min(
            left[i] if i < len(left) else math.inf, right[j] if j < len(right) else math.inf
        )
        more_p = more_q = 0.0
        while i < len(left) and left[i] == value:
            i, more_p = i + 1, more_p + 1 / len(left)
        while j < len(right) and right[j] == value:
            j, more_q = j + 1, more_q + 1 / len(right)
        if p + q > 0 and (value == math.inf or max(p + q, more_p + more_q) >= bin_mass):
            divergence += (p - q) * (p - q) / (p + q) / 2
            bins += 1
            p = q = 0.0
        if value == math.inf:
            return divergence, bins
        p, q = p + more_p, q + more_q
