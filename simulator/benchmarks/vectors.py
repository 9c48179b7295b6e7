"""The processor's vector instructions, and holding a race to those that most laptops have."""

import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from unittest.mock import patch

from numba.core.registry import cpu_target
from threadpoolctl import threadpool_info

AVX2 = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "+avx2",
    "OPENBLAS_CORETYPE": "Haswell",
}
_WIDTHS = {"+avx512f": "512 bits (AVX-512)", "+avx2": "256 bits (AVX2)"}


def has_more_than_avx2() -> bool:
    return _has("+avx512f")


def vectors_in_use() -> str:
    """By numba and BLAS, in this process."""
    width = next((text for name, text in _WIDTHS.items() if _has(name)), "128 bits")
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    return f"vectors of {width}, and OpenBLAS's {' and '.join(sorted(kernels))} kernels"


@contextmanager
def process_with(variables: dict[str, str]) -> Iterator[ProcessPoolExecutor]:
    """Numba and BLAS choose their instructions once, as they are imported."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        with patch.dict(os.environ, variables):
            process.submit(int).result()
        yield process


def _has(feature: str) -> bool:
    return feature in cpu_target.target_context.codegen().magic_tuple()[2].split(",")
