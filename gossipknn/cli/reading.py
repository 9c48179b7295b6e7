"""Reading the RATINGS argument."""

from typing import TYPE_CHECKING

from gossipknn.cli.output import notice

if TYPE_CHECKING:
    from gossipknn.data.dataset import Dataset


def read(source: str, columns: str | None = None) -> "Dataset":
    """Load the ratings, and tell the user what was noticed on the way."""
    from gossipknn.data.load import load

    dataset = load(source, columns)
    for text in dataset.notices:
        notice(text)
    return dataset
