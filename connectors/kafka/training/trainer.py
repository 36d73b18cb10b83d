"""`KafkaTrainer`: reads every partition of a topic into one model."""

from __future__ import annotations

import logging
import os
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from river import base

from stream_resample.errors import SavedStateError, SettingsError
from stream_resample.evaluation.models import MODELS, build_model, refit_settings
from stream_resample.learning.classifier import ResampledClassifier
from stream_resample.learning.refit import RefitClassifier, guided_by_model
from stream_resample.samplers.base import Sampler

from ..clients import Clients
from ..clients.base import Bounds
from ..clients.cluster import Cluster, as_cluster
from ..errors import KafkaSetupError, OffsetGoneError, OutageError
from ..events.codec import EventCodec, Only
from ..events.rejections import DEFAULT_MAX_REJECTED, RejectionWatch
from ..feed import Feed, check_position
from ..monitor import Monitor
from ..outages import Patience
from ..settings import carried_over, check_complete, require_same_settings
from ..stopping import StopFlag
from .checkpoint import Model, Training, load_checkpoint, save_checkpoint, saved_model
from .learner import Learner, default_model
from .model import TopicClassifier

if TYPE_CHECKING:
    from pydantic import BaseModel

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LAG_READINGS = 0.5


class KafkaTrainer:
    """Trains `model` on what `sampler` keeps, and resumes from `checkpoint` if that exists.

    The offsets live in the checkpoint and not in a consumer group, so they always match the model.
    `model` is a river or scikit-learn classifier, or a name as for `--model`. See
    docs/kafka-training.md.
    """

    def __init__(
        self,
        sampler: Sampler,
        cluster: Cluster | str,
        *,
        input: str,
        label: str,
        checkpoint: str | os.PathLike[str],
        model: Any = None,
        weight: str | None = None,
        format: str = "json",
        event_model: type[BaseModel] | None = None,
        only: Only | None = None,
        default_label: Any = None,
        checkpoint_interval: float = 10.0,
        max_rejected: float = DEFAULT_MAX_REJECTED,
        skip_expired: bool = False,
    ) -> None:
        self.monitor = Monitor()
        self._stopping = StopFlag()
        self._clients = Clients(as_cluster(cluster), self._stopping, self.monitor.waits)
        self._topic = input
        self._path = Path(checkpoint)
        self._interval = checkpoint_interval
        self._skips_expired = skip_expired
        self._watch = RejectionWatch(max_rejected)
        self._codec = codec = EventCodec(
            self._clients.cluster, label, format, event_model, weight, only, default_label
        )
        if not os.access(self._path.resolve().parent, os.W_OK):
            raise SettingsError(f"the folder of the checkpoint {self._path} cannot be written to")
        fresh, description = _fresh_model(model, sampler, label, weight)
        saved_model(fresh)  # refuses, before any work, a model that cannot be saved
        setup = {"input": input, **codec.settings, "model": description}
        self.training = self._resume(Training(fresh, setup))
        self._learner = Learner(self.training, codec, self._watch)

    def run(self, *, stop_at_end: bool = False, flush: bool = True) -> Training:
        """Train until `stop`, or until the input's present end, where `flush` empties lookahead."""
        patience = Patience(self._stopping, self.monitor)
        extent: dict[int, Bounds] | None = None
        has_ended = False
        self._saved_at = time.monotonic()
        self._saved_positions = dict(self.training.positions)
        while not self._stopping.is_set():
            try:
                with closing(Feed(self._clients, self._topic)) as feed:
                    patience.connected()
                    if stop_at_end:
                        extent = extent or feed.bounds()
                        feed.stop_at(extent)
                    self._train(feed)
                    has_ended = feed.exhausted
                    if has_ended and flush:
                        self.training.model.flush()
                        check_complete([self.training.model.sampler])
                break
            except OutageError as error:  # what is in memory is still good
                patience.wait_after(error)
        self._save(is_last=True, at_end=has_ended)
        return self.training

    def stop(self) -> None:
        """Make `run` save a checkpoint and return. Safe from a thread or signal handler."""
        self._stopping.set()

    def _resume(self, fresh: Training) -> Training:
        if not self._path.exists():
            return fresh
        with self.monitor.restore_seconds.time():
            saved = load_checkpoint(self._path)
        try:
            require_same_settings(_settings(saved), _settings(fresh))
        except SavedStateError as error:
            raise KafkaSetupError(
                f"cannot resume from {self._path}: {error}. Restore them, or give a new "
                "--checkpoint to train from the beginning"
            ) from None
        log.info("Resuming from %s, after %s events", self._path, f"{saved.events:,}")
        if saved.events and saved.setup.get("only") == fresh.setup["only"]:
            self._codec.label_watch.proven = True
        saved.model.sampler = carried_over(saved.model.sampler, fresh.model.sampler)
        saved.setup = fresh.setup
        return saved

    def _train(self, feed: Feed) -> None:
        self._start(feed)
        read_lag_at = 0.0
        while not (self._stopping.is_set() or feed.exhausted):
            if fetched := feed.poll():
                self._learner.process(fetched)
            self.monitor.alive()
            if time.monotonic() - read_lag_at > SECONDS_BETWEEN_LAG_READINGS:
                self.monitor.lag, read_lag_at = feed.lag(), time.monotonic()
            if time.monotonic() - self._saved_at >= self._interval:
                self.monitor.lag = feed.lag()
                feed.check_topic()
                self._save()
            if feed.topic.partitions > len(feed.positions):
                self._start(feed)
        feed.check_topic()

    def _start(self, feed: Feed) -> None:
        training, positions = self.training, {}
        for partition, bounds in feed.bounds().items():
            position = training.positions.get(partition, bounds.start)
            try:
                check_position(feed.topic, partition, position, bounds, training.topic_id)
            except OffsetGoneError as error:
                if not self._skips_expired:
                    raise OffsetGoneError(
                        f"{error}. Pass --skip-expired to go on from offset {bounds.start}"
                    ) from None
                log.warning("Going on from offset %d: %s", bounds.start, error)
                position = bounds.start
            positions[partition] = position
        if feed.topic.replaces(training.topic_id):
            training.positions.clear()
        training.topic_id = feed.topic.id
        feed.start(positions)

    def _save(self, is_last: bool = False, at_end: bool = False) -> None:
        training, monitor = self.training, self.monitor
        counts = training.model.sampler.counts
        proven = bool(training.events or counts.unlabelled)
        if not self._saved_positions:
            self._codec.check_names(training.model.sampler.field_choice)
        may_save = self._watch.allows_commit(
            proven=proven, at_end=is_last
        ) and self._codec.label_watch.allows_commit(
            monitor.waits, caught_up=not any(monitor.lag.values()), at_end=at_end
        )
        if may_save and (is_last or training.positions != self._saved_positions):
            with monitor.commit_seconds.time():
                monitor.state_bytes.inc(save_checkpoint(training, self._path))
            self._saved_positions = dict(training.positions)
            monitor.scores = training.scores
            monitor.committed({"all": counts}, self._learner.passed_over)
            self._learner.passed_over.clear()
        self._saved_at = time.monotonic()


def _fresh_model(model: Any, sampler: Sampler, label: str, weight: str | None) -> tuple[Model, str]:
    """With its description, since some of river's models change their parameters as they learn."""
    if (options := refit_settings(model)) is not None:
        refit = RefitClassifier(guided_by_model(sampler), **options)
        return refit, _described([RefitClassifier, refit.estimator, refit.size, refit.growth])
    classifier = _classifier(model, sampler)
    is_built_in = model is None or (isinstance(model, str) and model in MODELS)
    resampled = ResampledClassifier(sampler.clone(), classifier)
    categorical = sampler.categorical if is_built_in else None
    return TopicClassifier.around(resampled, label, weight, categorical), _described(classifier)


def _classifier(model: base.Classifier | str | None, sampler: Sampler) -> base.Classifier:
    unused = (*(sampler.ignore or ()), *filter(None, [sampler.time]), *sampler.field_choice.scores)
    if model is None:
        return default_model(unused)
    return build_model(model, seed=sampler.seed, ignore=unused) if isinstance(model, str) else model


def _settings(training: Training) -> dict[str, Any]:
    return training.model.sampler.settings | training.setup


def _described(value: Any) -> str:
    """A model's classes and parameters, in words that are the same in every process."""
    if isinstance(value, base.Base):
        value = (type(value), value._get_params())
    if isinstance(value, dict):
        return ", ".join(f"{name}={_described(each)}" for name, each in value.items())
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_described, value))})"
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    return str(getattr(value, "__name__", type(value).__name__))
