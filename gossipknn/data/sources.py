"""Where the files are that a user names: at a path, or in a data set that is fetched by name."""

from pathlib import Path

DATA_SETS = ("ml-100k", "ml-1m", "ml-latest-small", "ml-25m", "ml-32m")


def is_data_set(source: str | Path) -> bool:
    """A file or folder of the same name comes first."""
    return str(source).lower() in DATA_SETS and not Path(source).exists()


def locate(source: str | Path) -> Path:
    if not is_data_set(source):
        return Path(source).expanduser()
    from gossipknn.data.download import download  # Its libraries are slow to import.

    return download(str(source).lower())


def terms_of(name: str) -> str:
    return (
        f"{name} is from GroupLens, for research: cite Harper and Konstan (2015), and ask before "
        "any commercial use. Its README has the full terms, including those on passing it on."
    )
