"""Nothing is shared without a yes, and a yes lasts."""

import os
import subprocess

import pytest
from club import COMMON, write_catalog, write_export
from conftest import GOSSIPKNN
from secure_brokers import access_of, new_network
from typer.testing import CliRunner

from gossipknn.cli import personal
from gossipknn.cli.app import app
from gossipknn.data.personal import load_catalog
from gossipknn.errors import InputError
from gossipknn.personal import membership
from gossipknn.personal.catalog import catalog_for
from gossipknn.personal.state import opened_state, state_path


@pytest.fixture
def node(mosquitto, tmp_path, monkeypatch):
    """Runs the command with no terminal, up to where it would share. Gives what that would be."""
    export, shared = write_export(tmp_path / "export.csv", COMMON), []

    def serve(person, settings, *_):
        if settings:
            membership.join(person.collection.state, person.name, person.access, settings)
        shared.append(set(person.collection.shared_profile) if settings else None)

    def start(name, *options):
        reach = ["--name", name, "--broker", mosquitto.url, "--data", str(tmp_path)]
        CliRunner().invoke(app, ["node", str(export), *reach, *options], catch_exceptions=False)
        return shared.pop()

    monkeypatch.setattr(personal, "_serve", serve)
    monkeypatch.setattr("gossipknn.node.joining.KEEPER_WAIT_S", 0.01)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    return start


def test_with_no_terminal_it_takes_a_yes_which_then_lasts(node):
    with pytest.raises(InputError, match=r"nothing was shared.*pass --yes"):
        node("ann")
    assert node("ann", "--port", "0") is None  # The page is to ask.
    assert node("ann", "--yes", "--private", "up") == {"heat:1995", "alien:1979"}
    assert node("ann") == {"heat:1995", "alien:1979"}
    with pytest.raises(InputError, match="nothing was shared"):
        node("ann", "--network", "another")


def test_a_new_state_does_not_share_what_the_old_one_kept_private(node, tmp_path):
    shared = node("ann", "--yes", "--private", "up")
    with pytest.raises(InputError, match="nearly that name"):
        node("Ann", "--yes")
    assert node("annie", "--yes") == shared
    state_path("ann", tmp_path).write_bytes(b"")
    with pytest.raises(InputError, match="it is empty"):
        node("ann", "--yes")


def test_a_node_takes_its_catalog_from_the_invitation(mosquitto, tmp_path):
    films = write_catalog(tmp_path / "films", COMMON)
    folder = new_network(tmp_path / "club", ["ann"], [mosquitto.port], scheme="mqtt")
    CliRunner().invoke(app, ["invite", str(folder.path), "--catalog", str(films)])
    catalog, source = catalog_for(access_of(folder, "ann"), None)
    assert (catalog, source) == (load_catalog(films), None)


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_a_terminal_is_asked_even_if_the_output_is_piped(mosquitto, tmp_path):
    export = write_export(tmp_path / "export.csv", COMMON)
    command = ["node", export, "--name", "ann", "--broker", mosquitto.url, "--data", tmp_path]
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"\n")
    streams = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": terminal}
    done = subprocess.run([*GOSSIPKNN, *command], **streams, timeout=300)
    os.close(terminal)
    with os.fdopen(keyboard, "rb") as screen:
        shown = screen.read1()
    assert b"your stars for 3 films" in shown
    assert b"Share them?" in shown
    assert done.returncode == 1
    with opened_state(state_path("ann", tmp_path)) as state:
        assert state.membership is None
