"""The data sets that can be named instead of a file. They are fetched once, from GroupLens."""

import os
import re
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import platformdirs
import pooch
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from gossipknn.errors import InputError, NetworkError

BASE_URL = "https://files.grouplens.org/datasets/movielens"
_TIMEOUT_S = 30
MOVIELENS_TERMS = (
    "MovieLens is from GroupLens, for research: cite Harper and Konstan (2015), and ask before any "
    "commercial use. Its README has the full terms, including those on passing it on."
)


def cache_folder() -> Path:
    return Path(os.environ.get("GOSSIPKNN_DOWNLOADS") or platformdirs.user_cache_dir("gossipknn"))


def download(name: str) -> Path:
    """The data set's zip in the user's cache. Only a zip that passed its check gets there."""
    path = cache_folder() / f"{name}.zip"
    if path.is_file():
        return path
    url = f"{os.environ.get('GOSSIPKNN_MIRROR', BASE_URL).rstrip('/')}/{path.name}"
    remedy = f"try again, or fetch {url} yourself and pass the zip"
    try:
        with urlopen(f"{url}.md5", timeout=_TIMEOUT_S) as response:
            checksum = re.search(rb"\b[0-9a-fA-F]{32}\b", response.read(1_000))
        if checksum is None:
            raise ValueError(f"{url}.md5 holds no checksum")
        pooch.get_logger().setLevel("WARNING")
        pooch.retrieve(
            url, f"md5:{checksum[0].decode()}", path.name, path.parent, downloader=_fetch
        )
    except PermissionError as error:
        raise InputError(
            f"cannot write to {path.parent}: set GOSSIPKNN_DOWNLOADS to a writable folder"
        ) from error
    except (OSError, HTTPException, ValueError) as error:
        raise NetworkError(f"cannot download {name} ({error}): {remedy}") from error
    return path


def _fetch(url: str, destination: str, _pooch: object) -> None:
    """A downloader for pooch that shows the terms and a progress bar on standard error."""
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with (
        urlopen(url, timeout=_TIMEOUT_S) as response,
        Path(destination).open("wb") as file,
        Progress(*columns, console=Console(stderr=True)) as progress,
    ):
        progress.console.print(MOVIELENS_TERMS, highlight=False)
        task = progress.add_task(url.rpartition("/")[2], total=response.length)
        while block := response.read(65_536):
            progress.advance(task, file.write(block))
