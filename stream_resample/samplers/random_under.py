from stream_resample.pipeline.rule import RuleSpec, Side, no_score
from stream_resample.samplers.method import UnderSampler
from stream_resample.selection.chance import AT_RANDOM


class RandomUnderSampler(UnderSampler):
    """Keep majority events at random.

    Each majority event is kept with the probability that would have left `majority_per_minority`
    of its class for each minority event among the last `window`. No feature is read.

    Examples
    --------
    >>> sampler = RandomUnderSampler(majority_per_minority=2, minority="fraud", seed=1)
    >>> labels = (["legitimate"] * 99 + ["fraud"]) * 100
    >>> batch = sampler.resample_many([{}] * len(labels), labels)
    >>> sampler.counts["fraud"].kept, round(sampler.counts["legitimate"].kept, -2)
    (100, 200)
    """

    def _spec(self) -> RuleSpec:
        return RuleSpec(no_score, AT_RANDOM, scores=Side.BOTH)
