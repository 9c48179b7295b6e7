"""Whole networks on one machine, measured against the exact graph."""
