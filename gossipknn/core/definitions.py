"""Measures and protocols that users define: loading one, naming it, and tracing its mistakes."""

import hashlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn, TypeVar

from gossipknn.errors import InputError

_IN_A_FILE = re.compile(r"(.+\.py):(\w+)", re.IGNORECASE)
_LABEL = re.compile(r"\w{1,64}@[0-9a-f]{8}")
_PACKAGE = str(Path(__file__).parents[1])


@dataclass(frozen=True, eq=False, repr=False)
class Definition:
    """`str` gives a built-in one's name, and any other's *label*: NAME@FINGERPRINT."""

    name: str = field(default="", kw_only=True)
    is_built_in: bool = field(default=False, init=False)
    origin: str | None = field(default=None, init=False)  # FILE.py:NAME

    @cached_property
    def fingerprint(self) -> str:
        """Of its functions' source, and of all that those use. It is the same on any machine."""
        return self._digest(_source_of)

    @cached_property
    def exact_key(self) -> str:
        """The same, of their bytecode, which tells apart even two lambdas on one line."""
        return self._digest(_bytecode_of)

    def __str__(self) -> str:
        name = re.sub(r"\W", "_", self.name)[:64] or type(self).__name__.lower()
        return name if self.is_built_in else f"{name}@{self.fingerprint[:8]}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._identity == self._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[str, str]:
        return str(self), "" if self.is_built_in else self.exact_key

    def _digest(self, text_of: Callable[[Any], str]) -> str:
        return hashlib.sha256(_described(self, text_of, set()).encode()).hexdigest()

    def set(self, **values: object) -> None:
        """Only for whoever makes it: to all others it is frozen."""
        for name, value in values.items():
            object.__setattr__(self, name, value)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn an error in its code into one that points at the line."""
        try:
            yield
        except Exception as error:
            if type(error).__name__ == "BdbQuit":  # Someone has left the debugger.
                raise KeyboardInterrupt from None
            raise _blame(error, self.name) from error


Kind = TypeVar("Kind", bound=Definition)


def built_ins(**definitions: Kind) -> dict[str, Kind]:
    for name, definition in definitions.items():
        definition.set(name=name, is_built_in=True)
    return definitions


def not_at_hand(setting: str, label: str) -> NoReturn:
    raise InputError(
        f"the {setting} is {label!r}, which someone has defined in a file. Code is never fetched:"
        f" get that file from them, read it, and pass it as --{setting} FILE.py:NAME"
    )


def is_in_a_file(value: object) -> bool:
    return isinstance(value, str) and _IN_A_FILE.fullmatch(value) is not None


def is_label(text: str) -> bool:
    return _LABEL.fullmatch(text) is not None


def defined_in(place: str) -> tuple[Any, str, str]:
    """Run FILE.py. Returns what it calls NAME, that name, and the place from any folder.

    Only the user's own command or program may lead here: never the network, or an invitation.
    """
    file, _, name = place.rpartition(":")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"there is no file at {file}: check the path")
    module = ModuleType(f"gossipknn_user_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    sys.path.insert(0, str(path.parent))  # As for a script, so that it finds files beside it.
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise _blame(error, file) from error
    finally:
        sys.path.remove(str(path.parent))
    if name not in vars(module):
        found = [key for key, value in vars(module).items() if isinstance(value, Definition)]
        raise InputError(
            f"{file} does not define {name!r}" + (f": it has {', '.join(found)}" if found else "")
        )
    return vars(module)[name], name, f"{path}:{name}"


def _blame(error: Exception, what: str) -> InputError:
    """The last line on the way to the error that is not in an installed library."""
    if isinstance(error, SyntaxError):
        return InputError(f"{error.filename}, line {error.lineno}: {error.msg}")
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    libraries = _PACKAGE, sys.prefix, sys.base_prefix
    frames = traceback.extract_tb(error.__traceback__)
    for frame in reversed([one for one in frames if not one.filename.startswith(libraries)]):
        return InputError(f"{frame.filename}, line {frame.lineno}: {cause}\n    {frame.line}")
    return InputError(f"{what}: {cause}")


def _described(value: Any, text_of: Callable[[Any], str], seen: set[int]) -> str:
    def described(part: Any) -> str:
        return _described(part, text_of, seen)

    if isinstance(value, FunctionType | type):
        if id(value) in seen:
            return value.__name__
        seen.add(id(value))
        return text_of(value) + described(_used_by(value))
    if isinstance(value, Mapping):
        return described(list(value.items()))
    if isinstance(value, list | tuple):
        return f"[{','.join(map(described, value))}]"
    if isinstance(value, set | frozenset):
        return str(sorted(map(described, value)))
    if hasattr(value, "tolist"):
        return described(value.tolist()) if value.ndim else repr(value.item())
    if isinstance(value, str | bytes | int | float | None):
        return repr(value)
    if wrapped := getattr(value, "__wrapped__", None) or getattr(value, "func", None):
        return described([wrapped, getattr(value, "args", 0), getattr(value, "keywords", 0)])
    if isinstance(value, Definition):
        names = [one.name for one in fields(value) if one.init and one.name != "name"]
        return described([getattr(value, name) for name in names])
    if isinstance(value, MethodType):
        return described([value.__func__, value.__self__])
    is_users_object = _is_users(sys.modules.get(type(value).__module__)) and id(value) not in seen
    if is_users_object:
        seen.add(id(value))
        return described([type(value), getattr(value, "__dict__", None)])
    return str(getattr(value, "__name__", type(value).__name__))


def _source_of(value: FunctionType | type) -> str:
    try:
        return inspect.getsource(value)
    except (OSError, TypeError):  # Typed at a prompt.
        return _bytecode_of(value)


def _bytecode_of(value: FunctionType | CodeType | type) -> str:
    if isinstance(value, type):
        return value.__name__
    code = value if isinstance(value, CodeType) else value.__code__
    constants = [_bytecode_of(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    return repr((code.co_code, code.co_names, constants))


def _used_by(value: FunctionType | type) -> list[Any]:
    if not isinstance(value, FunctionType):
        return []
    names, scope = sorted(_names_in(value.__code__)), value.__globals__
    used = [scope[name] for name in names if name in scope]
    modules = [vars(one) for one in used if isinstance(one, ModuleType) and _is_users(one)]
    used += [module[name] for module in modules for name in names if name in module]
    used += [cell.cell_contents for cell in value.__closure__ or ()]
    return [*used, value.__defaults__, value.__kwdefaults__]


def _is_users(module: ModuleType | None) -> bool:
    file = getattr(module, "__file__", None) or sys.prefix
    return not file.startswith((_PACKAGE, sys.prefix, sys.base_prefix))


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
