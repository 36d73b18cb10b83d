"""Kafka: a resampling worker, a trainer, a source for Python programs, and replay.

From the bottom up: `clients` hides the client libraries, `feed` reads the input, `events` decodes
it, and `worker`, `training` and `source` are the three things that consume it.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .clients.base import Record
from .clients.cluster import Cluster
from .errors import KafkaSetupError, OutageError
from .late.topic import LabelTopic
from .replay import replay
from .source import KafkaSource
from .worker.resampler import KafkaResampler

if TYPE_CHECKING:
    from .training.checkpoint import Training, load_checkpoint
    from .training.trainer import KafkaTrainer

__all__ = [
    "Cluster",
    "KafkaResampler",
    "KafkaSetupError",
    "KafkaSource",
    "KafkaTrainer",
    "LabelTopic",
    "OutageError",
    "Record",
    "Training",
    "load_checkpoint",
    "replay",
]


def __getattr__(name: str) -> Any:
    """Training is imported on first use, because river's models would double a worker's start."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "trainer" if name == "KafkaTrainer" else "checkpoint"
    return getattr(importlib.import_module(f"{__name__}.training.{module}"), name)
