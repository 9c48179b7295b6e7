"""The real deployment, run against machines that exist only in namespaces."""
