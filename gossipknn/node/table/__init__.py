"""A node that carries a rating table, and takes up the changes to it."""
