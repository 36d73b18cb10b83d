"""From a message's bytes to `(x, y)`, and from a synthetic event back to bytes."""
