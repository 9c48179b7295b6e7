"""A club's catalog, packed for its invitations so that joining needs no other server."""

import csv
import io
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from gossipknn.data.personal import LinkedCatalog, load_catalog
from gossipknn.data.title_files import catalog_text


def pack(source: str) -> bytes:
    """A zip of the titles and their IMDb numbers, without anyone's ratings."""
    films, links = load_catalog(source)
    csv.writer(table := io.StringIO()).writerows([("imdbId", "movieId"), *links.items()])
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("movies.csv", catalog_text(films))
        archive.writestr("links.csv", table.getvalue())
    return packed.getvalue()


def unpack(packed: bytes) -> LinkedCatalog:
    with TemporaryDirectory() as folder:
        path = Path(folder, "catalog.zip")
        path.write_bytes(packed)
        return load_catalog(path)
