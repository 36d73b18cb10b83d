"""Training a river classifier on a resampled stream, with scores for the real one."""
