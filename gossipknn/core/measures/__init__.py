"""How alike two profiles are."""
