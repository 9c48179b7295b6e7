"""Launching, scenarios and benchmarks. None of it is installed."""
