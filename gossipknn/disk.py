"""Replacing a file in one step, and noticing that another program has changed one."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gossipknn.errors import InputError


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[Path]:
    """Gives a draft to write, which takes the place of `path` if the block ends well.

    Nobody else can read the draft. It gets the owner and mode of `like`, or else of the old file.
    """
    target = path.resolve()
    with TemporaryDirectory(dir=target.parent, prefix=".draft-") as folder:
        yield (draft := Path(folder, path.name))
        with draft.open("rb+") as file:
            os.fsync(file.fileno())  # Or a power cut could leave an empty file.
        if (like := like or target).exists():
            _copy_access(like, draft)
        draft.replace(target)


def write_private(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.touch(mode=0o600)
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


class Stamp(NamedTuple):
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


class Watcher:
    """Poll it. `files` lists what to watch; while that fails, the files count as missing."""

    def __init__(self, files: Callable[[], Iterable[Path]]) -> None:
        self._files = files
        self.stamps = self._reported = self.stamps_now()  # As of the last poll.

    def has_come_to_rest(self) -> bool:
        """True once for each change, at the first poll that finds no further one."""
        before, self.stamps = self.stamps, self.stamps_now()
        if before != self.stamps or self.stamps == self._reported:
            return False
        self._reported = self.stamps
        return True

    def stamps_now(self) -> list[Stamp]:
        try:
            stats = [file.stat() for file in sorted(self._files())]
        except (InputError, OSError):
            return []
        return [Stamp(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats]


def _copy_access(source: Path, draft: Path) -> None:
    shutil.copymode(source, draft)
    if sys.platform != "win32":
        for owner in (-1, source.stat().st_gid), (source.stat().st_uid, -1):
            with suppress(PermissionError):
                os.chown(draft, *owner)
