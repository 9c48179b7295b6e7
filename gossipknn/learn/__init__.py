"""Nearest-neighbor learning on the exact graph, in scikit-learn's conventions."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        "gossipknn's estimators need scikit-learn: install the `learn` extra, "
        "or run `pip install scikit-learn`",
        name="sklearn",
    )
