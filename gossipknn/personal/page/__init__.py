"""The node's page, served to its own machine."""
