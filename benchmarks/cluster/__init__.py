"""Benchmarks of the operator and its pods, on the project's cluster."""
