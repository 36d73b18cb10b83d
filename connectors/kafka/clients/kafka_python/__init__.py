"""The adapter for kafka-python, the default client."""

from .admin import Admin
from .consumers import Member, Reader
from .writer import Writer

__all__ = ["Admin", "Member", "Reader", "Writer"]
