import hashlib
import re
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import typer

from gossipknn.cli.app import app
from gossipknn.data import download
from gossipknn.data.load import load
from gossipknn.data.personal import load_catalog
from gossipknn.errors import NetworkError


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder that a loopback server offers, laid out as GroupLens's is."""
    folder = tmp_path / "site"
    folder.mkdir()
    with zipfile.ZipFile(folder / "ml-1m.zip", "w") as archive:
        archive.writestr("ml-1m/ratings.dat", "1::6::4::9\n2::6::3::9\n")
        archive.writestr("ml-1m/movies.dat", "6::Heat (1995)::Crime\n")
    digest = hashlib.md5((folder / "ml-1m.zip").read_bytes()).hexdigest()
    (folder / "ml-1m.zip.md5").write_text(f"MD5 (ml-1m.zip) = {digest}\n")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("GOSSIPKNN_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("GOSSIPKNN_DOWNLOADS", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield folder
        server.shutdown()


def test_a_data_set_is_fetched_once_with_progress_and_terms(site, capsys):
    dataset = load("ml-1m")
    assert dataset.ratings.users == ["1", "2"]
    printed = capsys.readouterr()
    assert "GroupLens" in printed.err
    assert "100%" in printed.err
    assert printed.out == ""
    (site / "ml-1m.zip").unlink()
    assert load("ml-1m").checksum == dataset.checksum


def test_a_catalog_can_be_named_too(site):
    assert load_catalog("ml-1m")[0]["6"].title == "Heat (1995)"


def test_a_damaged_download_is_refused_and_not_kept(site):
    whole = (site / "ml-1m.zip").read_bytes()
    (site / "ml-1m.zip").write_bytes(whole[:-1])
    with pytest.raises(NetworkError, match="does not match"):
        load("ml-1m")
    assert not any((site.parent / "cache").iterdir())
    (site / "ml-1m.zip").write_bytes(whole)
    assert len(load("ml-1m").ratings.values) == 2


def test_nothing_is_fetched_without_its_checksum(site):
    (site / "ml-1m.zip.md5").unlink()
    with pytest.raises(NetworkError, match=r"404.*yourself"):
        load("ml-1m")


def test_no_option_is_read_from_a_variable_that_steers_downloads():
    source = Path(download.__file__).read_text("utf-8")
    ours = set(re.findall(r"GOSSIPKNN_[A-Z_]+", source))
    commands = typer.main.get_command(app).commands.values()
    options = {str(parameter.envvar) for command in commands for parameter in command.params}
    assert "GOSSIPKNN_CACHE" in options
    assert ours
    assert not ours & options
