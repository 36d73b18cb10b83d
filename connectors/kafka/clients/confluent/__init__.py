"""The adapter for confluent-kafka, which wraps librdkafka."""

from .admin import Admin
from .consumers import Member, Reader
from .writer import Writer

__all__ = ["Admin", "Member", "Reader", "Writer"]
