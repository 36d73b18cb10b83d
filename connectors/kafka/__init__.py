"""Kafka: a resampling worker, a trainer, a source for Python programs, and replay.

From the bottom up: `clients` hides the client libraries, `feed` reads the input, `events` decodes
it, and `worker`, `training` and `source` are the three things that consume it.
"""

from .clients.base import Record
from .clients.cluster import Cluster
from .errors import KafkaSetupError, OutageError
from .replay import replay
from .source import KafkaSource
from .training.checkpoint import Training, load_checkpoint
from .training.trainer import KafkaTrainer
from .worker.resampler import KafkaResampler

__all__ = [
    "Cluster",
    "KafkaResampler",
    "KafkaSetupError",
    "KafkaSource",
    "KafkaTrainer",
    "OutageError",
    "Record",
    "Training",
    "load_checkpoint",
    "replay",
]
