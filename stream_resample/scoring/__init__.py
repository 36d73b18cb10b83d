"""The first step of a verdict: a score for the event, from its neighbours and its values."""
