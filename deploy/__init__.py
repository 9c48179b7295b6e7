"""Deploying a network across machines, over SSH: see docs/deploying.md."""
