"""One self-contained page from a template."""

from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from gossipknn.disk import replacing

_TEMPLATES = Environment(
    loader=PackageLoader("gossipknn", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def rendered(template: str, **values: object) -> str:
    """`template` is a path in the package."""
    return _TEMPLATES.get_template(template).render(version=version("gossipknn"), **values)


def write_page(path: Path, template: str, **values: object) -> None:
    """The template extends "pages/base.html", which shows the value `caveats` if there is one."""
    page = rendered(template, **values)
    with replacing(path.expanduser()) as draft:
        draft.write_text(page, "utf-8", errors="replace")  # A file's name need not be Unicode.
