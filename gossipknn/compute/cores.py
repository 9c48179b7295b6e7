"""Spreading calls of kernels over the processor's cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

Task = TypeVar("Task")
Result = TypeVar("Result")

THREADS: int = numba.config.NUMBA_NUM_THREADS
_FEW_JOBS = 20_000


def in_parallel(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Run tasks that call kernels on all cores, and return their results in order."""
    return list(as_they_come(work, tasks, "kernel"))


def as_they_come(
    work: Callable[[Task], Result], tasks: Sequence[Task], queue: str
) -> Iterator[Result]:
    """The same, with each result handed on as soon as those before it have been.

    Each queue has threads of its own, so its tasks never wait for another's.
    """
    if len(tasks) < 2 or THREADS < 2:
        return map(work, tasks)
    return _pool(os.getpid(), queue).map(work, tasks)


def in_shares(work: Callable[[slice], Result], count: int, weight: int = 1) -> list[Result]:
    """Give each core a share of so many small jobs, unless that is not worth waking them for."""
    shares = THREADS if count * weight > _FEW_JOBS else 1
    bounds = [count * share // shares for share in range(shares + 1)]
    return in_parallel(work, list(map(slice, bounds, bounds[1:])))


@cache
def _pool(process: int, queue: str) -> ThreadPoolExecutor:
    """Each process has its own, since threads do not survive a fork."""
    return ThreadPoolExecutor(THREADS, thread_name_prefix=queue)
