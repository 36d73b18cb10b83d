"""Going on past the bad events of a chunk, which a sampler refuses whole."""

from collections.abc import Callable

from stream_resample.errors import BadEventError


def around_bad_events(
    count: int, resample: Callable[[range], None], reject: Callable[[int, BadEventError], None]
) -> None:
    """Call `resample` with spans of good rows, in order, and `reject` with each bad row."""
    spans = [range(count)]
    while spans:
        span = spans.pop()
        try:
            resample(span)
        except BadEventError as error:
            if error.row is None:
                raise
            reject(bad := span[error.row], error)
            # In halves, so that many bad rows do not each cost a pass over the whole chunk.
            middle = (bad + 1 + span.stop) // 2
            spans += filter(
                None, [range(middle, span.stop), range(bad + 1, middle), span[: error.row]]
            )
