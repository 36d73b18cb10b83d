"""Measure what sampling does to a model."""
