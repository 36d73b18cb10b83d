"""The same job in Quix Streams: at least once, its own JSON decoding, and no state store.

python quix_peer.py ADDRESS INPUT OUTPUT LABEL EVENTS
"""

import itertools
import sys

from quixstreams import Application
from river import base, imblearn


class Count(base.Classifier):
    """river's sampler hands the events that it keeps to a classifier."""

    kept = 0

    def learn_one(self, x, y):
        self.kept += 1

    def predict_proba_one(self, x):
        return {}


def is_kept(event):
    if next(numbers) == total:
        app.stop()
    before = counter.kept
    sampler.learn_one(event, event[label])
    return counter.kept > before


address, topic, output, label, events = sys.argv[1:]
numbers, total, counter = itertools.count(1), int(events), Count()
sampler = imblearn.RandomUnderSampler(counter, {0: 0.5, 1: 0.5}, seed=0)
no_telemetry = {"enable.metrics.push": False}
app = Application(
    broker_address=address,
    consumer_group=output,
    auto_offset_reset="earliest",
    commit_interval=1,
    loglevel="WARNING",
    consumer_extra_config=no_telemetry,
    producer_extra_config=no_telemetry,
)
app.dataframe(app.topic(topic)).filter(is_kept).to_topic(app.topic(output))
app.run()
