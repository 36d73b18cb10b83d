"""The model in a checkpoint, which takes events in the shape that they have on the topic."""

from typing import Any, Self

from stream_resample.learning.classifier import ResampledClassifier

from ..events.layout import Layout, plain


class TopicClassifier(ResampledClassifier):
    """Gives the classifier dotted names, and no label or weight, just as in training.

    Checkpoints hold this class and `Layout` by their import paths.
    """

    layout: Layout | None = None

    @classmethod
    def around(cls, model: ResampledClassifier, label: str, weight: str | None) -> Self:
        made = cls.__new__(cls)
        made.__setstate__(model.__getstate__())
        made.layout = Layout(label, weight, model.sampler)
        return made

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0, **kwargs: Any) -> None:
        super().learn_one(self._features(x), y, w, **kwargs)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        return super().predict_proba_one(self._features(x), **kwargs)

    def _features(self, x: dict[Any, Any]) -> dict[Any, Any]:
        if self.layout is None:
            return x
        return self.layout.features({k: plain(v) for k, v in self.layout.flat(x).items()})
