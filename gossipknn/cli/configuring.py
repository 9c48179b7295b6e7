"""How commands take options: from flags, or else the environment, or else a TOML file."""

import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from gossipknn.errors import InputError


class Command(TyperCommand):
    """Refuses an option that takes one value and is given two, where typer would use the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args([*args])
        for option, times in Counter(given).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise InputError(f"{option.opts[0]} is given {times} times: keep one")
        return super().parse_args(ctx, args)


class Configurable(Command):
    """A command whose every `--some-option` can also come from GOSSIPKNN_SOME_OPTION."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        for key, parameter in _by_key(self).items():
            if key == "set" or not parameter.multiple:  # A list is split at spaces.
                parameter.envvar = "GOSSIPKNN_" + key.upper().replace("-", "_")
            parameter.show_envvar = False


def _read(context: typer.Context, path: Path | None) -> None:
    if path is None:
        return
    from gossipknn.data.files import small_text_in

    text, parameters = small_text_in(path), _by_key(context.command)
    del parameters["config"]
    context.default_map = {}
    try:
        for written, value in tomllib.loads(text).items():
            if not (parameter := parameters.get(written.lower().replace("_", "-"))):
                raise InputError(
                    f"there is no key {written!r}: choose from {', '.join(parameters)}"
                )
            if parameter.name in context.default_map:
                raise InputError(f"{written} is there twice: keep one")
            context.default_map[parameter.name] = _as_typed(written, value, parameter.multiple)
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot use the settings in {path}: {error}") from None


Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        is_eager=True,
        callback=_read,
        help="A TOML file of these options. They can also be set as GOSSIPKNN_OPTION.",
    ),
]


def _by_key(command: Any) -> dict[str, Any]:
    """Each parameter under the name that --help shows for it."""
    return {
        (one.opts[0] if one.param_type_name == "option" else one.metavar).lstrip("-").lower(): one
        for one in command.params
    }


def _as_typed(key: str, value: object, may_repeat: bool) -> str | list[str]:
    """As it would be on the command line, so that one parser checks both."""
    if may_repeat and isinstance(value, dict) and key.lower() == "set":
        return [f"{name}={_as_typed(name, each, False)}" for name, each in value.items()]
    if may_repeat:
        values = value if isinstance(value, list) else [value]
        return [str(_as_typed(key, each, False)) for each in values]
    if not isinstance(value, str | int):
        raise InputError(f"{key} must be one text in quotes, a whole number, true or false")
    return str(value)
