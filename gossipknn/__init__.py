"""Recommendations with no central database: peers gossip their way to the k-NN graph."""
