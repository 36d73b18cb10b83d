"""From an empty broker to a trained fraud model.

make broker                                        # in another terminal
python examples/kafka_pipeline.py 127.0.0.1:9092
"""

import sys
import tempfile
import uuid
from pathlib import Path

from stream_resample import SoftNearMiss
from stream_resample.connectors.kafka import KafkaResampler, KafkaTrainer, load_checkpoint, replay
from stream_resample.simulator import simulate_transactions

servers = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:9092"
topic = f"payments-{uuid.uuid4().hex[:6]}"
sampler = SoftNearMiss(ignore=["transaction_id", "time"], seed=1)

# 1. Labelled events, as your own systems would write them.
events = (x | {"fraud": y} for x, y in simulate_transactions(20_000))
print(f"Wrote {replay(events, servers, topic, partitions=2):,} payments to {topic}.")

# 2. A far smaller topic with every fraud in it, for whatever trains downstream.
output = f"{topic}-resampled"
worker = KafkaResampler(sampler, servers, input=topic, output=output, group=topic, label="fraud")
counts = worker.run(stop_at_end=True)
print(f"Kept {counts['kept']:,} in {output} and dropped {counts['dropped']:,}.")

# 3. An online model. It reads the whole stream, so that its scores are those of real traffic.
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "model.ckpt")
    KafkaTrainer(sampler, servers, input=topic, label="fraud", checkpoint=path).run(
        stop_at_end=True
    )
    training = load_checkpoint(path)
print(f"Average precision, test-then-train: {training.scores['average_precision']:.3f}")

# 4. Score new payments.
new = list(simulate_transactions(5_000, seed=1))
for name, label in (("fraudulent", True), ("legitimate", False)):
    scores = [training.model.predict_proba_one(x)[True] for x, y in new if y == label]
    print(f"Mean score of new {name} payments: {sum(scores) / len(scores):.3f}")
