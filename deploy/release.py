"""This checkout's wheel, and its locked libraries, gathered here so that machines fetch nothing."""

import hashlib
import shutil
import subprocess
import tarfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import platformdirs

from gossipknn.errors import InputError

CHECKOUT = Path(__file__).parents[1]
PLATFORM_QUERY = "import platform as p; print(p.machine(), *p.python_version_tuple()[:2])"
OLDEST_PYTHON = 3, 11


class Platform(NamedTuple):
    processor: str
    python: str  # Such as 3.11.

    @classmethod
    def parse(cls, answer: str, machine: str) -> "Platform":
        """From what a machine's Python prints for PLATFORM_QUERY."""
        processor, *version = answer.split() or ["none"]
        if tuple(map(int, version)) < OLDEST_PYTHON:
            raise InputError(f"{machine} needs python3 at version 3.11 or later: install it")
        return cls(processor, ".".join(version))


def digest_of(*parts: bytes | str) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()[:16]


@cache
def wheel() -> bytes:
    """The same bytes for the same source."""
    with TemporaryDirectory() as folder:
        _uv("build", "--wheel", "--out-dir", folder)
        return next(Path(folder).glob("*.whl")).read_bytes()


@cache
def libraries(platform: Platform) -> Path:
    """An archive that is named for what is in it, and kept for the next time."""
    # Hosts draw no plots, which spares a sixth of the upload.
    only_for_hosts = "--no-default-groups", "--no-emit-project", "--prune", "matplotlib"
    locked = _uv("export", "--frozen", "--no-header", "--format", "pylock.toml", *only_for_hosts)
    folder = platformdirs.user_cache_path("gossipknn") / "libraries"
    archive = folder / f"{digest_of(locked, *platform)}.tgz"
    if not archive.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as scratch:
            lock, tree, draft = (Path(scratch, name) for name in ("pylock.toml", "tree", "draft"))
            lock.write_text(locked)
            _uv(
                *("pip", "install", "--only-binary", ":all:", "-r", lock, "--target", tree),
                *("--python-version", platform.python),
                *("--python-platform", f"{platform.processor}-manylinux_2_28"),
            )
            with tarfile.open(draft, "w:gz", compresslevel=1) as packed:
                packed.add(tree, ".", filter=_without_tests)
            draft.replace(archive)
    return archive


def _without_tests(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if member.isdir() and member.name.endswith("/tests") else member


def _uv(*arguments: str | Path) -> str:
    if not (uv := shutil.which("uv")):
        raise InputError("the deployment builds with uv: install it")
    done = subprocess.run([uv, *arguments], cwd=CHECKOUT, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"`uv {arguments[0]}` failed:\n{done.stderr.strip()}")
    return done.stdout
