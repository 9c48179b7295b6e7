"""Run one from the repository's root, such as `uv run python -m examples.boundaries`."""
