"""Where the files are that a user names: at a path, or in a data set that is fetched by name."""

from pathlib import Path

DATA_SETS = ("ml-100k", "ml-1m", "ml-10m", "ml-20m", "ml-latest-small", "ml-25m", "ml-32m")


def locate(source: str | Path) -> Path:
    """A file or folder comes before a data set of the same name."""
    if str(source).lower() not in DATA_SETS or Path(source).exists():
        return Path(source).expanduser()
    from gossipknn.data.download import download  # Its libraries are slow to import.

    return download(str(source).lower())
