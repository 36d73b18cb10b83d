"""A live stream through a method that looks at labels alone, and makes no event wait."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from stream_resample.options import Options
from stream_resample.pipeline.engine import Engine
from stream_resample.pipeline.online import Pipeline
from stream_resample.sample import Sample

_LONGEST_WAIT = 1.0  # seconds, after which the event in progress is one that a signal interrupted


class CountingPipeline(Pipeline):
    """Taking the lock would be a third of a single event's cost, so usual events do without.

    Such an event deletes `_turn` instead, which only one thread can do. Whoever has the lock first
    empties `_usual_codes`, so that no more of them start, and waits for the one in progress.
    """

    __slots__ = ("_turn",)

    def __init__(self, options: Options, engines: Sequence[Engine]) -> None:
        super().__init__(options, engines)
        self._stage, self._turn = self.stages[0], True
        self._usual_codes: dict[Any, int] = {}

    def resample_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> Sequence[Sample]:
        if type(x) is dict and type(w) is float and w == 1.0:
            try:
                del self._turn
            except AttributeError:
                pass
            else:
                try:
                    stage = self._stage
                    stage.codes[0] = self._usual_codes[y]
                    index = self.next_index
                    self.next_index = index + 1
                    return stage.emitted(1, Sample(x, y, index)) if stage.run(1) else ()
                except (KeyError, TypeError):  # from the label
                    pass
                finally:
                    self._turn = True
        return self._resample_with_lock(x, y, w)

    def _resample_with_lock(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> Sequence[Sample]:
        with self.lock:
            self._claim()
            samples = super().resample_one(x, y, w)
            self._usual_codes = self._codes
            return samples

    def _claim(self) -> None:
        self._usual_codes = {}
        if not hasattr(self, "_turn"):
            deadline = time.monotonic() + _LONGEST_WAIT
            while not hasattr(self, "_turn") and time.monotonic() < deadline:
                time.sleep(0.001)
        super()._claim()


class RepeatingPipeline(CountingPipeline):
    """The method keeps every event, and repeats earlier ones."""

    resample_one = CountingPipeline._resample_with_lock

    def repeats_after(self, x: dict[Any, Any], y: Any) -> Sequence[Sample] | None:
        try:
            del self._turn
        except AttributeError:
            return None
        stage, index = self._stage, self.next_index
        try:
            try:
                stage.codes[0] = self._usual_codes[y]
            except (KeyError, TypeError):
                return None
            self.next_index = index + 1
            return stage.repeated(stage.run(1), x, y, index)
        except BaseException:
            self._turn = True
            with self.lock:
                self._complete(Sample(x, y, index))
            raise
        finally:
            self._turn = True
