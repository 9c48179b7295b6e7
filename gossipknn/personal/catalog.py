"""A club's catalog, packed for its invitations so that joining needs no other server."""

import csv
import io
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from gossipknn.data.background import Background, public_ratings
from gossipknn.data.personal import LinkedCatalog, load_catalog
from gossipknn.data.sources import DATA_SETS
from gossipknn.data.title_files import catalog_text
from gossipknn.data.titles import item_naming
from gossipknn.errors import InputError
from gossipknn.transport.access import Access
from gossipknn.transport.invitation import packed_catalog


def pack(source: str) -> bytes:
    """A zip of the titles and their IMDb numbers, without anyone's ratings."""
    films, links = load_catalog(source)
    csv.writer(table := io.StringIO()).writerows([("imdbId", "movieId"), *links.items()])
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("movies.csv", catalog_text(films))
        archive.writestr("links.csv", table.getvalue())
    return packed.getvalue()


def catalog_for(access: Access, given: str | None) -> tuple[LinkedCatalog | None, str | None]:
    """The club's films, and where to look for public ratings of them.

    An invitation may name a data set to fetch, but never a path on this machine.
    """
    source = given or (access.catalog if access.catalog in DATA_SETS else None)
    packed = packed_catalog(access.invitation) if access.invitation and not given else None
    catalog = unpack(packed) if packed else load_catalog(source) if source else None
    naming = item_naming(catalog.films if catalog else {})
    if access.settings.get("naming", naming) != naming:
        raise InputError(
            f"this club's catalog is {access.catalog or 'another'}: "
            + ("leave out --catalog" if given else "ask the organizer for it, and pass --catalog")
        )
    return catalog, source


def background_for(source: str, naming: str) -> Background | None:
    """A data set that has been renumbered since the club began would advise on the wrong films."""
    if item_naming(load_catalog(source).films) != naming:
        raise InputError(f"{source} no longer gives its films the ids that the club uses")
    return public_ratings(source)


def unpack(packed: bytes) -> LinkedCatalog:
    with TemporaryDirectory() as folder:
        path = Path(folder, "catalog.zip")
        path.write_bytes(packed)
        return load_catalog(path)
