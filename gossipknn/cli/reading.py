"""Reading the RATINGS argument."""

from typing import TYPE_CHECKING

from gossipknn.cli.output import notice

if TYPE_CHECKING:
    from gossipknn.data.dataset import Dataset


def read(
    source: str, columns: str | None = None, *, titles: bool = True, times: bool = False
) -> "Dataset":
    """Load the ratings, and tell the user what was noticed on the way."""
    from gossipknn.data.load import load

    dataset = load(source, columns, titles=titles, times=times)
    for text in filter(None, (dataset.summary, *dataset.notices)):
        notice(text)
    return dataset


def note_if_k_is_cut(k: int, users: int) -> None:
    if k >= users:
        notice(f"k was cut to {users - 1}: nobody has more others to choose from")
