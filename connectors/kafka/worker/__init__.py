"""The exactly-once resampling worker. `resampler.py` is its face, and `session.py` its loop."""
