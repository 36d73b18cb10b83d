"""Online training of a river model from a topic, with atomic checkpoints."""
