"""Timed comparisons. Each prints a Markdown table."""
