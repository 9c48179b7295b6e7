"""Checking a new rating table, and putting it in the place of the one that nodes read."""

import hashlib
import re
import shutil
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.host.host import check_profiles
from gossipknn.core.host.names import keys_of
from gossipknn.core.host.profiles import versions_of
from gossipknn.core.ratings import Ratings
from gossipknn.data.dataset import Dataset
from gossipknn.data.files import opened, ratings_file
from gossipknn.data.load import load
from gossipknn.data.sources import locate
from gossipknn.disk import replacing
from gossipknn.errors import InputError

# A table cut off at the end of a row looks whole, so only its size can give it away.
MAX_LOSS = 0.1
FEW_USERS, FEW_RATINGS = 1, 10  # A small table may always lose so many.
# Parquet, zip, gzip and JSON cannot be read if they are cut off, and need no line break to tell.
_SHOWS_A_CUT = re.compile(rb"PAR1|PK\x03\x04|\x1f\x8b|(\xef\xbb\xbf)?\s*(\[\s*)?\{")
_ALIKE_BYTES = 16  # Two tables with one header start alike.


class Outline(NamedTuple):
    """Enough of a table to judge the next one by, with none of its names or ratings."""

    keys: NDArray[np.uint32]  # (users,) a hash of each name
    lengths: NDArray[np.int64]  # (users,)

    @classmethod
    def of(cls, ratings: Ratings) -> Self:
        return cls(keys_of(ratings.users), ratings.lengths)


class Changes(NamedTuple):
    added: list[str]
    changed: list[str]
    removed: list[str]

    def __str__(self) -> str:
        counts = (f"{len(users):,} {what}" for what, users in self._asdict().items())
        return "users " + ", ".join(counts)


class Applied(NamedTuple):
    changes: Changes
    notices: tuple[str, ...]


def apply(new: str, to: Path, columns: str | None = None, *, allow_shrink: bool = False) -> Applied:
    """Replace the table at `to` in one step. If anything is wrong, it is left as it was."""
    target = table_file(to)
    if not target.is_file() or target.suffix.lower() == ".zip":
        raise InputError(f"{to} is not a table's file or folder: name the one that the nodes read")
    with replacing(target) as draft:
        _copy(locate(new), draft)  # It is the copy that is checked: the original may still grow.
        try:
            check_ending(draft.read_bytes())
            dataset = load(draft, columns)
            before = _ratings_to_replace(target, draft, columns)
            check_table(dataset, None if allow_shrink else Outline.of(before))
        except InputError as error:
            cause = str(error).removeprefix(f"cannot read {draft}: ")
            raise InputError(f"{new} was not applied: {cause}") from None
        if allow_shrink:
            with replacing(_approval_of(target), like=target) as approval:
                approval.write_text(_approval_for(draft.read_bytes()))
        else:
            _approval_of(target).unlink(missing_ok=True)
    changes = changes_between(versions_by_user(before), versions_by_user(dataset.ratings))
    return Applied(changes, dataset.notices)


def table_file(source: Path) -> Path:
    """The file whose replacement changes what is read from `source`."""
    return Path(str(ratings_file(source.expanduser()))).resolve()


def check_table(table: Dataset, before: Outline | None) -> None:
    """All that a node asks of a table, whichever shard it has, so that all take it or none does."""
    if table.doubt:
        raise InputError(table.doubt)
    check_profiles(table.ratings)
    if before:
        _check_size(before, table.ratings)


def check_ending(content: bytes) -> None:
    tail = content[-64:].rstrip(b"\0\t ")  # UTF-16 has the zeros.
    if tail and not tail.endswith((b"\n", b"\r")) and not _SHOWS_A_CUT.match(content):
        raise InputError(
            "it stops in the middle of a line, so it may be half written: if it is whole, end it"
            " with a line break"
        )


def _check_size(before: Outline, after: Ratings) -> None:
    keys = keys_of(after.users)
    stays, stayed = np.isin(before.keys, keys), np.isin(keys, before.keys)
    ratings = int(before.lengths[stays].sum())
    for what, had, has, few in (
        ("users", len(stays), int(stays.sum()), FEW_USERS),
        ("ratings", ratings, int(after.lengths[stayed].sum()), FEW_RATINGS),
    ):
        if had - has > max(MAX_LOSS * had, few):
            raise InputError(
                f"it lacks {had - has:,} of the {had:,} {what}, so it may be cut off: if that is"
                " meant, use `gossipknn apply --allow-shrink`"
            )


def may_shrink(file: Path, content: bytes) -> bool:
    """Whether `apply` was told that this content, less any rows added since, may be smaller."""
    approval = _approval_of(file).read_text("latin-1") if _approval_of(file).is_file() else ""
    length = approval.partition(" ")[2]
    return length.isdecimal() and approval == _approval_for(content[: int(length)])


def versions_by_user(ratings: Ratings) -> dict[str, int]:
    """Each changes with anything that `Host.put` keeps of the user."""
    return {
        user: hash((version, ratings.has_stars, frozenset(ratings.seen.get(user, ()))))
        for user, version in zip(ratings.users, versions_of(ratings).tolist(), strict=True)
    }


def changes_between(before: dict[str, int], after: dict[str, int]) -> Changes:
    return Changes(
        added=[user for user in after if user not in before],
        changed=[user for user, version in after.items() if before.get(user, version) != version],
        removed=[user for user in before if user not in after],
    )


def _copy(source: Path, draft: Path) -> None:
    with opened(source) as found, ratings_file(found).open("rb") as table, draft.open("wb") as copy:
        shutil.copyfileobj(table, copy)


def _ratings_to_replace(target: Path, draft: Path, columns: str | None) -> Ratings:
    """A broken table may be mended, but a file that never was one must not be lost."""
    try:
        return load(target, columns, titles=False).ratings
    except InputError as error:
        with target.open("rb") as old, draft.open("rb") as new:
            start = old.read(_ALIKE_BYTES)
            if new.read(len(start)) == start:
                return Ratings.from_profiles({})  # Nodes still judge by their last good table.
        raise InputError(
            f"{target} does not look like a rating table ({error}). If it is the one that the"
            " nodes read, empty it first"
        ) from None


def _approval_of(file: Path) -> Path:
    return file.with_name(f".{file.name}.may-shrink")


def _approval_for(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()} {len(content)}"
