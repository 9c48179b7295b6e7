"""How kernels are compiled and cached."""

import gc
import hashlib
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from filelock import FileLock
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import models, register_model

Function = TypeVar("Function", bound=Callable[..., Any])

_TURN_WAIT_S = 60  # For another process that is compiling, and may have been stopped.


class _OnlyForCallers(JITCodeLibrary):  # type: ignore[misc]
    """Kernels take a copy and optimize that, so machine code of its own would never be run."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # The copy, made before the change below.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class _SubroutineCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _OnlyForCallers(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _WholeTuple(models.TupleModel):  # type: ignore[misc]
    """Passed as one value. Numba would write code at each call for every field of every array."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


@register_model(numba.types.NamedTuple)  # type: ignore[untyped-decorator]
def _tuple_model(manager: Any, kind: Any) -> Any:
    """Other libraries' tuples must stay as their cached code expects them."""
    is_ours = kind.instance_class.__module__.startswith("gossipknn.")
    return (_WholeTuple if is_ours else models.TupleModel)(manager, kind)


# Kernels allocate nothing. That lets numba leave out reference counting, which would otherwise
# cost an atomic operation for every array in every call, and much of the time to compile.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
SUBROUTINE = {
    **_OPTIONS,
    "no_cpython_wrapper": True,
    "forceinline": True,
    "pipeline_class": _SubroutineCompiler,
}

_compiling = event.TimingListener()
event.register("numba:compiler_lock", _compiling)


def kernel(function: Function) -> Function:
    """Compile a function at its first call from Python. It runs without the GIL."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    shared_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _cache_folder(Path(function.__code__.co_filename).parent)
    with suppress(RuntimeError):  # Nowhere is writable: compile in each process.
        compiled.enable_caching()
    numba.config.CACHE_DIR = shared_folder
    compiled.compile = partial(_compile_or_load, compiled)
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """A function that only kernels call. It takes every integer but a uint64 as an int64.

    Numba would compile it again for each width of integer and each constant that it is given.
    LLVM pastes it into its callers, as a call would pass every field of every array on the stack.
    """
    compiled = numba.njit(**SUBROUTINE)(function)
    template_for = compiled.get_call_template
    compiled.get_call_template = lambda given, named: template_for([*map(_widened, given)], named)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """A subroutine that numba itself pastes in, for a result that it cannot return."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def working_clock() -> float:
    """In seconds. It stands still while a kernel is compiled or loaded."""
    return time.perf_counter() - (float(_compiling.duration) if _compiling.done else 0)


def _compile_or_load(compiled: Any, signature: Any) -> Any:
    """Processes take turns at each kernel, so that one compiles it and the others load that."""
    with global_compiler_lock, ExitStack() as stack:
        if folder := compiled.stats.cache_path:
            with suppress(OSError):
                lock = FileLock(Path(folder, f"{compiled.__name__}.lock"), _TURN_WAIT_S)
                stack.enter_context(lock)
        if gc.isenabled():  # It would search numba's many objects again and again.
            gc.disable()
            stack.callback(gc.enable)
        return type(compiled).compile(compiled, signature)


def _widened(kind: Any) -> Any:
    kind = kind.type if isinstance(kind, numba.types.Optional) else kind
    is_small = isinstance(kind, numba.types.Integer) and kind != numba.uint64
    return numba.int64 if is_small else numba.types.unliteral(kind)


@cache
def _cache_folder(package: Path) -> str:
    """Named after the source, as numba would miss a change to a subroutine in another file."""
    root = Path(__file__).parents[1]
    sources = sorted(
        {*package.glob("*.py"), *root.glob("compute/*.py"), *root.glob("core/**/*.py")}
    )
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    caches = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("gossipknn")
    return str(Path(caches, "kernels", digest[:16]))
