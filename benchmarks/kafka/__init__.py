"""Measurements of the Kafka worker. Run `python -m benchmarks.kafka --help` from the repository."""
