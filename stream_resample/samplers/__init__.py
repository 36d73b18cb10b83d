"""The methods, one to a file, and the `Sampler` that they all extend."""
