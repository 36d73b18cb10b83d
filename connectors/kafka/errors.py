"""The two ways in which work on Kafka ends early: for good, or until the cluster is back."""

from stream_resample.errors import ResampleError


class KafkaSetupError(ResampleError):
    """Trying again would not help. The message names the cause and the way out."""


class OffsetGoneError(KafkaSetupError):
    """A reader's next offset is not in its topic."""


class OutageError(ConnectionError):
    """A request failed, or its outcome is unknown. New clients may succeed."""
