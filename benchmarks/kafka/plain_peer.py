"""The loop that the worker replaces: at least once, kafka-python, `json` and river.

python plain_peer.py ADDRESS INPUT OUTPUT LABEL EVENTS
"""

import json
import sys
import time

from river import base, imblearn

from kafka import KafkaConsumer, KafkaProducer


class Forward(base.Classifier):
    """river's sampler hands the events that it keeps to a classifier."""

    def learn_one(self, x, y):
        producer.send(output, message.value, message.key, partition=message.partition)

    def predict_proba_one(self, x):
        return {}


address, topic, output, label, events = sys.argv[1:]
producer = KafkaProducer(bootstrap_servers=address, linger_ms=100)
consumer = KafkaConsumer(
    topic,
    bootstrap_servers=address,
    group_id=output,
    auto_offset_reset="earliest",
    enable_auto_commit=False,
    max_poll_records=2000,
)
sampler = imblearn.RandomUnderSampler(Forward(), {0: 0.5, 1: 0.5}, seed=0)
remaining, committed_at = int(events), time.monotonic()
while remaining > 0:
    for messages in consumer.poll(100).values():
        for message in messages:
            x = json.loads(message.value)
            sampler.learn_one(x, x.pop(label))
        remaining -= len(messages)
    if remaining <= 0 or time.monotonic() - committed_at > 1:
        producer.flush()
        consumer.commit()
        committed_at = time.monotonic()
consumer.close()
producer.close()
