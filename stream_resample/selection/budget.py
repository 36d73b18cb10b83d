"""How many majority events a stream may keep."""

from stream_resample.kernels.balance import largest_majority, recent_minority
from stream_resample.kernels.compiled import inlined
from stream_resample.kernels.context import Context

_DROUGHT_SHARE = 0.05  # of the long-run minority rate, assumed when the window holds less


@inlined
def quota(context: Context) -> float:
    """How many events of each majority class the recent ones should have yielded."""
    balance = context.balance
    share = _fixed_share(context)
    if share > 0:
        code = largest_majority(balance) if context.protected else context.code
        return share * max(balance.classes[code].recent, 1)
    long_run = 0
    for code in range(len(balance.classes)):
        counts = balance.classes[code]
        long_run += (counts.kept + counts.dropped) * counts.minority
    expected = long_run * context.window / max(balance.judged, context.window)
    # Never zero, but small beside the usual count, or it would raise the mix in short windows.
    least = max(_DROUGHT_SHARE * expected, min(expected / 4, 1.0)) if long_run else 1.0
    minority = max(recent_minority(balance), least)
    return context.majority_per_minority * minority


@inlined
def class_rate(context: Context, code: int) -> float:
    """The share of a majority class to keep, from earlier events only."""
    share = _fixed_share(context)
    if share > 0:
        return share
    return min(1.0, quota(context) / max(context.balance.classes[code].recent, 1))


@inlined
def largest_rate(context: Context) -> float:
    """`class_rate` of the largest majority class, or 1 while there is none."""
    code = largest_majority(context.balance)
    return class_rate(context, code) if code >= 0 else 1.0


@inlined
def pooled_rate(context: Context) -> float:
    """One rate for all majority classes, since the event's own label must not matter."""
    share = _fixed_share(context)
    if share > 0:
        return share if context.balance.has_majority else 1.0
    classes, allowed, wanted, seen = context.balance.classes, quota(context), 0.0, 0
    for code in range(len(classes)):
        if not classes[code].minority:
            wanted += min(classes[code].recent, allowed)
            seen += classes[code].recent
    return wanted / seen if seen else 1.0


@inlined
def repayment_period(context: Context) -> float:
    """The kept events over which a departure from the budget is made good."""
    return max(quota(context) / 4, 10.0)


@inlined
def is_full(context: Context) -> bool:
    """Whether a `size` has been reached."""
    return context.majority_total > 0 and _left(context)[0] <= 0


@inlined
def _fixed_share(context: Context) -> float:
    """Under `keep` or `size`, the share of the majority to keep now. Otherwise 0."""
    if not context.majority_total:
        return context.keep
    places, events = _left(context)
    return min(1.0, max(places, 0.5) / max(events, 1))


@inlined
def _left(context: Context) -> tuple[int, int]:
    """Of a counted input: the places for the majority, and its events."""
    places, events = context.places, context.majority_total
    for code in range(len(context.balance.classes)):
        counts = context.balance.classes[code]
        if not counts.minority:
            places, events = places - counts.kept, events - counts.kept - counts.dropped
    return places, events
