"""How good the recommendations are, on held-out ratings and beside central recommenders."""
