"""The k-NN graph as a value: building it exactly, measuring recall against it, and its files."""

SUFFIXES = (".csv", ".parquet", ".npz", ".graphml")
