"""How kernels are compiled, cached and spread over the cores."""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])
Task = TypeVar("Task")
Result = TypeVar("Result")

THREADS: int = numba.config.NUMBA_NUM_THREADS
_FEW_JOBS = 20_000

# Kernels allocate nothing. That lets numba leave out reference counting, which would otherwise
# cost an atomic operation for every array in every call, and much of the time to compile.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function at its first call from Python. It runs without the GIL."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    shared_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _cache_folder(Path(function.__code__.co_filename).parent)
    with suppress(RuntimeError):  # Nowhere is writable: compile in each process.
        compiled.enable_caching()
    numba.config.CACHE_DIR = shared_folder
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """A function that only kernels call. It takes every integer but a uint64 as an int64.

    Numba would compile it again for each width of integer and each constant that it is given.
    LLVM pastes it into its callers, as a call would pass every field of every array on the stack.
    """
    compiled = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    template_for = compiled.get_call_template
    compiled.get_call_template = lambda given, named: template_for([*map(_widened, given)], named)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """A subroutine that numba itself pastes in, for a result that it cannot return."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def in_parallel(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Run tasks that call kernels on all cores, and return their results in order."""
    if len(tasks) < 2 or THREADS < 2:
        return [work(task) for task in tasks]
    return list(_pool(os.getpid()).map(work, tasks))


def in_shares(work: Callable[[slice], Result], count: int, weight: int = 1) -> list[Result]:
    """Give each core a share of so many small jobs, unless that is not worth waking them for."""
    shares = THREADS if count * weight > _FEW_JOBS else 1
    bounds = [count * share // shares for share in range(shares + 1)]
    return in_parallel(work, list(map(slice, bounds, bounds[1:])))


def _widened(kind: Any) -> Any:
    is_small = isinstance(kind, numba.types.Integer) and kind != numba.uint64
    return numba.int64 if is_small else numba.types.unliteral(kind)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process, since threads do not survive a fork."""
    return ThreadPoolExecutor(THREADS, thread_name_prefix="kernel")


@cache
def _cache_folder(package: Path) -> str:
    """Named after the source, as numba would miss a change to a subroutine in another file."""
    sources = sorted({*package.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("gossipknn")
    return str(Path(root, "kernels", digest[:16]))
