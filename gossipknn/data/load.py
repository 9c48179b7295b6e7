"""From whatever the user names as RATINGS to a data set."""

from pathlib import Path

from gossipknn.data.dataset import Dataset
from gossipknn.data.files import content_of, opened, ratings_file
from gossipknn.data.generate import generate
from gossipknn.data.personal import is_personal_export
from gossipknn.data.sources import DATA_SETS, locate
from gossipknn.data.title_files import read_catalog
from gossipknn.errors import InputError

_ONE_PERSON = (
    "it has no user column, as in one person's export: run `gossipknn node` on that, "
    "or name a table's columns with --columns USER,ITEM[,RATING[,TIME]]"
)
_GENERATED = "generated:"
_GENERATOR_OPTIONS = {
    "users": "users",
    "items": "items",
    "ratings": "ratings_per_user",
    "seed": "seed",
}


def load(
    source: str | Path, columns: str | None = None, *, titles: bool = True, times: bool = False
) -> Dataset:
    """Read a file, a folder, a zip, a data set by name, or `generated:USERS`.

    `columns` is "USER,ITEM[,RATING[,TIME]]", by header or by number from 1. Without `titles`, a
    file of them beside the table is not read. Without `times`, they only decide between repeats.
    """
    name = str(source)
    if name.startswith(_GENERATED):
        return _generated(name.removeprefix(_GENERATED))
    path = locate(name)
    if not name or not path.exists():
        raise InputError(
            f"no ratings at {name!r}: pass a file, a folder, a zip, generated:1000 "
            f"or one of {', '.join(DATA_SETS)}"
        )
    return _read(path, columns, titles, times)


def _read(path: Path, columns: str | None, titles: bool, times: bool) -> Dataset:
    # Generated data needs no polars, which is slow to import.
    from gossipknn.data.frame import dataset_of
    from gossipknn.data.table import read_table

    with opened(path) as source:
        file = ratings_file(source)
        try:
            dataset = dataset_of(read_table(file, columns), times)
        except InputError as error:
            cause = _ONE_PERSON if not columns and is_personal_export(path) else error
            raise InputError(f"cannot read {file}: {cause}") from error
        notices = [f"{file.name}: {notice}" for notice in dataset.notices]
        try:
            folder = content_of(source) if source.is_dir() else path.parent
            catalog = read_catalog(folder) if titles else {}
            if catalog and catalog.keys().isdisjoint(dataset.ratings.items):
                raise InputError(f"the title file beside {file.name} has none of its item ids")
        except (InputError, OSError) as error:
            catalog = {}
            notices.append(f"going on without titles: {error}")
        return Dataset(dataset.ratings, catalog, tuple(notices))


def _generated(description: str) -> Dataset:
    options = {}
    try:
        for part in description.split(","):
            name, _, value = part.rpartition("=")
            options[_GENERATOR_OPTIONS[name.strip() or "users"]] = int(value)
        users = options.pop("users")
    except (KeyError, ValueError):
        raise InputError(
            f"cannot generate {description!r}: write generated:1000 or, in full, "
            "generated:users=1000,items=5000,ratings=40,seed=1"
        ) from None
    return generate(users, **options)
