"""Resample a plain iterator of pairs, and an async iterator of validated records."""

import asyncio

import pydantic

from stream_resample import SoftNearMiss
from stream_resample.connectors.iterators import resample, resample_async
from stream_resample.simulator import simulate_transactions


class Payment(pydantic.BaseModel):
    amount: pydantic.PositiveFloat
    distance_km: float | None
    country: str
    is_fraud: bool


async def payments():
    """Stands in for a websocket or a queue. One record in 5,000 is broken."""
    for number, (x, is_fraud) in enumerate(simulate_transactions(20_000, seed=2), start=1):
        broken = {"amount": "twelve"} if number % 5_000 == 0 else {}
        yield x | {"is_fraud": is_fraud} | broken


async def from_records():
    samples = resample_async(
        SoftNearMiss(seed=1),
        payments(),
        label="is_fraud",
        schema=Payment,
        on_bad_event=lambda record, error: print(f"set aside: {error}"),
    )
    kept = [sample async for sample in samples]
    print(f"records: kept {len(kept):,} of 20,000")


def from_pairs():
    sampler = SoftNearMiss(seed=1)
    kept = list(resample(sampler, simulate_transactions(20_000, seed=1)))
    print(f"pairs: kept {len(kept):,} of 20,000, with all {sampler.counts[True].kept} frauds")


if __name__ == "__main__":
    from_pairs()
    asyncio.run(from_records())
