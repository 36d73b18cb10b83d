"""What a keyword and its flag share, where the command line can import it at no cost."""

COMMIT_INTERVAL = 1.0
CHECKPOINT_INTERVAL = 10.0
MAX_REJECTED = 0.9
METRICS_HOST = "127.0.0.1"
