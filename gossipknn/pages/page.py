"""One self-contained page from a template."""

from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader("gossipknn", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(path: Path, template: str, **values: object) -> None:
    """`template` is a path in the package, of a file that extends "pages/base.html"."""
    page = _TEMPLATES.get_template(template).render(version=version("gossipknn"), **values)
    path.write_text(page, "utf-8", errors="replace")  # A file's name need not be valid Unicode.
