"""A pipeline's state as bytes, in a versioned format that runs no code when it is loaded."""
