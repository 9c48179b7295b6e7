"""Kernels: their cache, and their threads."""

import os
import subprocess
import sys
import threading

import pytest

from gossipknn.compute.cores import THREADS, as_they_come, in_parallel

ONE_KERNEL = """
import time, numba
from gossipknn.compute.compiling import kernel

@kernel
def doubled(number):
    return 2 * number

class Delay(numba.core.event.RecordingListener):
    def on_start(self, event):
        time.sleep(1)  # Time for the other process to find the cache empty too.

numba.njit(lambda: 0)()
numba.core.event.register("numba:compile", Delay())
input("ready\\n")
print(doubled(21), len(doubled.stats.cache_misses))
"""


def test_processes_that_start_together_compile_a_kernel_once(tmp_path):
    (script := tmp_path / "script.py").write_text(ONE_KERNEL)
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    processes = [subprocess.Popen([sys.executable, script], env=env, **options) for _ in range(2)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 2
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sorted(process.communicate()[0] for process in processes) == ["42 0\n", "42 1\n"]


@pytest.mark.skipif(THREADS < 2, reason="one core has no queues")
def test_other_work_does_not_wait_for_a_round_of_gossip():
    is_done = threading.Event()
    was_awaited = as_they_come(is_done.wait, [10] * THREADS, "gossip")
    in_parallel(lambda _: is_done.set(), range(2))
    assert all(was_awaited)
