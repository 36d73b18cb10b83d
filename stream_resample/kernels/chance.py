"""Random numbers from a counter, so the whole generator is one integer to save."""

import numpy as np

from stream_resample.kernels.compiled import inlined


@inlined
def scrambled(value: int) -> int:
    """53 well-mixed bits from 64 (the SplitMix64 finaliser of Steele, Lea and Flood)."""
    bits = np.uint64(value) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))  # type: ignore[return-value]


@inlined
def unit_interval(counter: int) -> float:
    return scrambled(counter) / 2.0**53


def first_counter(seed: int | None) -> int:
    """Far apart for neighbouring seeds, so that their sequences do not overlap."""
    sequence = np.random.SeedSequence(None if seed is None else seed % 2**64)
    return int(sequence.generate_state(1, np.uint64)[0]) >> 2
