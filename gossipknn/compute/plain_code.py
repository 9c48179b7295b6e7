"""Plain Python inside kernels, and kernels as plain Python.

Measures and protocols are written with no thought of numba. A `Bundle` hands their functions to a
kernel, which is compiled once for each bundle. `interpreted` goes the other way, so that a
debugger can follow a kernel's loop into a protocol.
"""

import dis
from collections.abc import Callable
from functools import cache, wraps
from types import CellType, FunctionType
from typing import Any, cast

from numba import types
from numba.core import cgutils
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    overload,
    overload_method,
    register_model,
    type_callable,
    unbox,
)
from numba.np.unsafe.ndarray import to_fixed_tuple

from gossipknn.compute.compiling import SUBROUTINE, Function, inlined, kernel, subroutine


class Bundle:
    """Functions and flags that a kernel reads as attributes, at no cost when it runs.

    Compiled kernels are kept on disk under `key`, so it must change whenever the members do.
    """

    def __init__(self, key: str, **members: Callable[..., Any] | bool) -> None:
        self._numba_type_ = _BundleType(key)
        _MEMBERS.setdefault(key, _compiled(members))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"only a kernel can read a bundle's {name}")


@cache
def interpreted(function: Function) -> Function:
    """A kernel's or a method's own lines, run by Python. What it calls is still compiled."""

    def callable_from_python(called: Any) -> Any:
        if not isinstance(called, Dispatcher):
            return called
        is_inlined = called.targetoptions.get("inline") == "always"
        return interpreted(called) if is_inlined else _as_kernel(called)

    plain: Any = getattr(function, "py_func", function)
    return cast(Function, _rebound(plain, callable_from_python))


def compile_handle(handle: type) -> None:
    """Let kernels use a class whose only argument becomes its only attribute, `_own`."""
    type_callable(handle)(lambda _: lambda own: _HandleType(own))
    lower_builtin(handle, types.Any)(lambda _, __, ___, arguments: arguments[0])
    for name, member in vars(handle).items():
        if isinstance(member, property):
            _GETTERS[name] = _in_a_tuple(inlined(cast(Any, member.fget)))
        elif isinstance(member, FunctionType) and not name.startswith("_"):
            overload_method(_HandleType, name, strict=False, jit_options=SUBROUTINE)(
                _always(member)
            )


def as_floats(value: Any) -> tuple[float, ...]:
    """In a kernel: a number or a tuple of numbers, as a tuple of floats."""
    raise NotImplementedError


def shaped_like(model: Any, floats: Any) -> Any:
    """In a kernel: the start of an array as a number or as a tuple, whichever `model` is."""
    raise NotImplementedError


def _as_floats(value: Any) -> Any:
    if isinstance(value, types.BaseTuple):
        return lambda value: _cast_to_floats(value)
    return lambda value: _cast_to_floats((value,))


def _shaped_like(model: Any, floats: Any) -> Any:
    if isinstance(model, types.BaseTuple):
        length = len(model)
        return lambda model, floats: to_fixed_tuple(floats, length)
    return lambda model, floats: floats[0]


overload(as_floats, strict=False, inline="always")(_as_floats)
overload(shaped_like, strict=False, jit_options=SUBROUTINE)(_shaped_like)


@intrinsic  # type: ignore[untyped-decorator]
def _cast_to_floats(_: Any, numbers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = zip(cgutils.unpack_tuple(builder, arguments[0]), numbers, strict=True)
        floats = [context.cast(builder, part, kind, types.float64) for part, kind in parts]
        return context.make_tuple(builder, signature.return_type, floats)

    return types.UniTuple(types.float64, len(numbers))(numbers), generate


def _always(function: Any) -> Any:
    """An overload that gives one implementation for all types."""
    return wraps(function)(lambda *_, **__: function)


@cache
def _as_kernel(called: Any) -> Any:
    return kernel(called.py_func)


def _compiled(members: dict[str, Any]) -> dict[str, Any]:
    """Plain functions as subroutines, and with them the plain functions that they call."""

    def convert(value: Any) -> Any:
        return once(value) if isinstance(value, FunctionType) else value

    @cache
    def once(function: FunctionType) -> Any:
        return subroutine(_rebound(function, lambda v: v if v is function else convert(v)))

    return {name: convert(member) for name, member in members.items()}


def _rebound(function: FunctionType, convert: Callable[[Any], Any]) -> FunctionType:
    """A copy that sees each of its globals, and of the values around it, converted."""
    scope, code = dict(function.__globals__), function.__code__
    read = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    scope |= {name: convert(scope[name]) for name in read & scope.keys()}
    cells = tuple(CellType(convert(cell.cell_contents)) for cell in function.__closure__ or ())
    return FunctionType(code, scope, function.__name__, function.__defaults__, cells)


# What numba must be taught. A bundle is a type with no data, and a handle has the data of `_own`.

_MEMBERS: dict[str, dict[str, Any]] = {}
_GETTERS: dict[str, Any] = {}


class _BundleType(types.Dummy):  # type: ignore[misc]
    pass


class _HandleType(types.Type):  # type: ignore[misc]
    def __init__(self, own: Any) -> None:
        self.own = own
        super().__init__(f"Handle({own})")


@infer_getattr
class _BundleAttributes(AttributeTemplate):  # type: ignore[misc]
    key = _BundleType

    def generic_resolve(self, bundle: Any, name: str) -> Any:
        return self.context.resolve_value_type(_MEMBERS[bundle.name][name])


@infer_getattr
class _HandleAttributes(AttributeTemplate):  # type: ignore[misc]
    key = _HandleType

    def generic_resolve(self, handle: Any, name: str) -> Any:
        if name in _GETTERS:
            getter = types.Dispatcher(_GETTERS[name])
            return getter.get_call_type(self.context, (handle,), {}).return_type[0]
        return handle.own if name == "_own" else None


def _in_a_tuple(getter: Any) -> Any:
    """A subroutine may not return an array, but it may return a tuple that holds one."""
    return subroutine(lambda handle: (getter(handle),))


def _property(context: Any, builder: Any, handle: Any, value: Any, name: str) -> Any:
    if name == "_own":
        return value
    getter = types.Dispatcher(_GETTERS[name])
    call = context.get_function(getter, getter.get_call_type(context.typing_context, (handle,), {}))
    return builder.extract_value(call(builder, [value]), 0)


def _member(context: Any, builder: Any, bundle: Any, _: Any, name: str) -> Any:
    member = _MEMBERS[bundle.name][name]
    is_flag = isinstance(member, bool)
    return context.get_constant(types.boolean, member) if is_flag else context.get_dummy_value()


register_model(_BundleType)(models.OpaqueModel)
unbox(_BundleType)(lambda _, __, unboxer: NativeValue(unboxer.context.get_dummy_value()))
lower_getattr_generic(_BundleType)(_member)
register_model(_HandleType)(lambda manager, handle: manager.lookup(handle.own))
lower_getattr_generic(_HandleType)(_property)
