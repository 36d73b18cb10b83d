"""Train a fraud model online on a few percent of a simulated stream, and raise alerts from it."""

from river import compose, linear_model, preprocessing

from stream_resample import ResampledClassifier, SoftNearMiss
from stream_resample.simulator import simulate_transactions

REVIEW_COST, FRAUD_COST = 5, 100
# Calibrated scores are probabilities, so the threshold follows from the costs.
THRESHOLD = REVIEW_COST / FRAUD_COST

numbers = compose.SelectType(float) | preprocessing.StandardScaler()
model = ResampledClassifier(SoftNearMiss(seed=1), numbers | linear_model.LogisticRegression())

events = frauds = alerts = caught = expected = 0
for x, is_fraud in simulate_transactions(60_000, seed=1):
    score = model.predict_proba_one(x)[True]
    model.learn_one(x, is_fraud)
    events += 1
    if events > 10_000:
        frauds += is_fraud
        expected += score
        alerts += score > THRESHOLD
        caught += is_fraud and score > THRESHOLD

learned = sum(counts.kept for counts in model.sampler.counts.values())
print(f"learned from {learned / events:.1%} of {events:,} simulated events")
print(f"scores added up to {expected:.0f} frauds, and there were {frauds}")
print(f"{alerts} alerts caught {caught} of them")
