"""The files that a command is asked to write."""

from collections.abc import Iterable
from pathlib import Path

from gossipknn.errors import InputError


def check_outputs(outputs: Iterable[Path | None], source: str, *inputs: Path | None) -> None:
    """Call it before the long work, so that a slip loses neither that work nor an input."""
    from gossipknn.data.files import ratings_file

    ratings = Path(source).expanduser()
    taken = [Path(str(ratings_file(ratings))) if source else ratings, *filter(None, inputs)]
    for path in map(Path.expanduser, filter(None, outputs)):
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"cannot save to {path}: name a file in a folder that exists")
        if any(_is_same(path, other) for other in taken):
            raise InputError(f"cannot save to {path}, which this command uses: choose another name")
        taken.append(path)


def _is_same(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()
