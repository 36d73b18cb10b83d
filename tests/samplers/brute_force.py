"""The streaming rules, stated directly, with no early exits, caches or compiled code."""

import collections
import dataclasses
import math

import numpy as np

GOLDEN = (math.sqrt(5) - 1) / 2


@dataclasses.dataclass
class Reference:
    squared: np.ndarray
    """Between every two events."""
    y: list
    minority: set
    window: int
    lookahead: int
    minority_window: int
    times: np.ndarray
    max_age: float

    def around(self, i):
        stop = min(i + self.lookahead + 1, len(self.y))
        span = range(max(i - self.window, 0), stop)
        return [j for j in span if self.times[j] >= self.times[i] - self.max_age]

    def stored(self, i):
        arrived = range(min(i + self.lookahead + 1, len(self.y)))
        by_class = ([j for j in arrived if self.y[j] == label] for label in self.minority)
        return [j for events in by_class for j in events[-self.minority_window :]]

    def nearest(self, i, among, k):
        return sorted((j for j in among if j != i), key=lambda j: (self.squared[i, j], j))[:k]

    def commonest(self, events):
        votes = collections.Counter(self.y[j] for j in events)
        return min(votes, key=lambda label: (-votes[label], label))

    def mean_distance(self, i, events):
        return np.float32(np.mean(np.sqrt(self.squared[i, events]))) if events else math.inf

    def earlier(self, i):
        return range(max(i - self.window, 0), i)

    def quota(self, i, mix):
        recent = sum(self.y[j] in self.minority for j in self.earlier(i))
        usual = sum(y in self.minority for y in self.y[:i]) * self.window / max(i, self.window)
        return mix * (max(recent, usual / 20, min(usual / 4, 1)) if usual else 1)

    def kept(self, rule):
        return [i for i, y in enumerate(self.y) if y in self.minority or rule(i)]

    def enn(self, k, kind):
        def rule(i):
            neighbours = self.nearest(i, self.around(i), k)
            if kind == "all":
                return all(self.y[j] == self.y[i] for j in neighbours)
            return not neighbours or self.commonest(neighbours) == self.y[i]

        return self.kept(rule)

    def tomek(self, both):
        def linked(i):
            around = self.around(i)
            return any(
                self.y[j] != self.y[i] and self.nearest(j, around, 1) == [i]
                for j in self.nearest(i, around, 1)
            )

        if both:
            return [i for i in range(len(self.y)) if not linked(i)]
        return self.kept(lambda i: not linked(i))

    def ncr(self, k, threshold):
        def spoils_a_minority_event(i):
            around, seen = self.around(i), self.y[: i + self.lookahead + 1]
            if seen.count(self.y[i]) <= threshold * sum(y in self.minority for y in seen):
                return False
            for m in (j for j in around if self.y[j] in self.minority):
                neighbours = self.nearest(m, around, k)
                if i in neighbours and self.commonest([m, *neighbours[: k - 1]]) != self.y[m]:
                    return True
            return False

        edited = set(self.enn(k, "mode"))
        return self.kept(lambda i: i in edited and not spoils_a_minority_event(i))

    def within_quota(self, score_of, mix):
        """`score_of(i)` is None for an event that is no candidate."""
        scores, debts = {}, collections.defaultdict(float)

        def ranks_low(i, same_class, allowed):
            counted = range(max(min(i, self.window) * 3 // 4, i - self.window), i)
            others = [scores[j] for j in same_class if j in counted and j > i - self.window]
            others = [score for score in others if score is not None]
            stale = (len(self.earlier(i)) - len(counted)) / max(len(self.earlier(i)), 1)
            ties = sum(score == scores[i] for score in others)
            rank = sum(score < scores[i] for score in others) + (ties + 1) * (i * GOLDEN % 1)
            return rank < allowed * (1 - stale)

        def rule(i):
            arrival = max(i - self.lookahead, 0)  # from when a new class is paid for
            last = max((j for j in range(i) if self.y[j] == self.y[i]), default=arrival)
            for _ in (j for j in range(last, i) if self.y[j] in self.minority):
                debts[self.y[i]] -= mix
            scores[i], quota, debt = score_of(i), self.quota(i, mix), debts[self.y[i]]
            same_class = [j for j in self.earlier(i) if self.y[j] == self.y[i]]
            rate, period = min(1, quota / max(len(same_class), 1)), max(quota / 4, 10)
            leeway = max(1 - debt / period, 0)
            kept = scores[i] is not None and (
                rate == 1 or ranks_low(i, same_class, quota * leeway * leeway)
            )
            in_drought = quota > mix * sum(self.y[j] in self.minority for j in self.earlier(i))
            debts[self.y[i]] = min(max(debt + kept - rate * in_drought, -4 * period), 4 * period)
            return kept

        return self.kept(rule)

    def nearmiss(self, version, k, shortlist, mix):
        def score(i):
            stored = self.nearest(i, self.stored(i), len(self.y))
            if version < 3:
                return self.mean_distance(i, stored[:k] if version == 1 else stored[-k:])
            majority = [j for j in self.around(i) if self.y[j] not in self.minority]
            if any(i in self.nearest(m, majority, shortlist) for m in stored):
                return -self.mean_distance(i, stored[:k])
            return None

        return self.within_quota(score, mix)

    def rivals(self, i, k):
        return sum(self.y[j] != self.y[i] for j in self.nearest(i, self.around(i), k))

    def hardness(self, k, mix):
        return self.within_quota(lambda i: self.rivals(i, k) + i * GOLDEN % 1 / 2, mix)

    def cnn(self, k, seeds):
        condensed = []

        def rule(i):
            own = [j for j in condensed if self.y[j] == self.y[i] and j >= i - self.window]
            balance = sum(self.y[j] in self.minority for j in self.earlier(i))
            stored, visible = self.stored(i), set(own) & set(self.around(i))
            neighbours = self.nearest(i, [*visible, *stored], k)
            wrong = sum(j in stored for j in neighbours) >= k - k // 2
            keep = wrong or len(own) < max(seeds, min(balance, self.minority_window))
            condensed.extend([i] * keep)
            return keep

        return self.kept(rule)
