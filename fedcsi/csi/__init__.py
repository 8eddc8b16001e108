"""Axes, transforms and metrics."""
