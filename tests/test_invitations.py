"""Making a secure network, inviting to it, and reading invitations."""

import json
import os
import shutil
import stat
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from club import COMMON, write_catalog, write_export
from conftest import call_command, eventually, is_listening, run_command, wait_until
from secure_brokers import Listener, access_of, embedded, new_network

from gossipknn.broker.folder import NetworkFolder
from gossipknn.broker.server import free_port
from gossipknn.cli.broker import _url_of
from gossipknn.cli.reaching import access_from, example_query
from gossipknn.errors import InputError, NetworkError
from gossipknn.personal.catalog import unpack
from gossipknn.transport.client import Client
from gossipknn.transport.invitation import packed_catalog, read_invitation


@pytest.fixture
def folder(tmp_path):
    return new_network(tmp_path / "club", ["ann", "bob"], [8883])


@pytest.fixture
def released(tmp_path):
    """`club` and `hosted`, as version 0.1 wrote them. Their keys were made for this test."""
    with zipfile.ZipFile(Path(__file__).parent / "cases" / "network-folders-0.1.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_an_invitation_is_all_that_a_node_and_a_query_need(tmp_path, start_command):
    port, club = free_port(), NetworkFolder(tmp_path / "club")
    options = "--invite", "ann,bob", "--metric", "jaccard", "--listen", "127.0.0.1"
    start_command("broker", club.path, "--address", f"127.0.0.1:{port}", *options)
    wait_until(lambda: is_listening(port))
    for name, films in ("ann", "heat up"), ("bob", "heat up jaws alien"):
        table = tmp_path / f"{name}.csv"
        table.write_text("user,item,rating\n" + "".join(f"{name},{f},5\n" for f in films.split()))
        start_command(
            "node", table, "--columns", "user,item,rating", "--broker", club.invitation(name)
        )

    def ask(command, peer):
        return call_command(command, peer, "--broker", club.invitation("ann"), "--json")

    found = wait_until(lambda: json.loads(ask("neighbors", "ann").stdout or "{}").get("neighbors"))
    assert [(one["name"], one["similarity"]) for one in found] == [("bob", 0.5)]
    refused = ask("recommend", "bob")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "ann may not ask" in refused.stderr


def test_the_first_member_cannot_join_with_another_catalog(tmp_path, start_command):
    port, club = free_port(), NetworkFolder(tmp_path / "club")
    catalog = write_catalog(tmp_path / "films", COMMON)
    options = "--invite", "ann", "--catalog", catalog, "--listen", "127.0.0.1"
    start_command("broker", club.path, "--address", f"127.0.0.1:{port}", *options)
    wait_until(lambda: is_listening(port))
    export = write_export(tmp_path / "ann.csv", COMMON)
    options = "--data", tmp_path, "--catalog", write_catalog(tmp_path / "other", ["Jaws (1975)"])
    done = run_command("node", export, "--broker", club.invitation("ann"), *options)
    assert done.returncode == 2
    assert "--catalog" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("option", ["--listen", "--address"])
def test_the_broker_serves_no_other_address_without_tls_and_logins(option):
    done = call_command("broker", option, "127.0.0.2", "--port", "0")
    assert done.returncode == 2
    assert "needs TLS and logins" in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
def test_secrets_are_private_and_kept_out_of_git(folder):
    for path in folder.path, *folder.path.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    git = ["git", "-C", folder.path.parent]
    subprocess.run([*git, "init", "--quiet"], check=True)
    assert not subprocess.check_output([*git, "status", "--porcelain"])
    access = read_invitation(folder.invitation("ann"))
    assert access.password not in f"{access} {example_query('ann', access)}"


def test_writing_again_changes_nothing_and_a_new_address_keeps_the_logins(folder):
    def contents():
        return {path.name: path.read_bytes() for path in folder.path.rglob("*.*")}

    before, register = contents(), folder.read()
    register.invite(["ann"])
    folder.write(register)
    assert contents() == before
    folder.write(folder.read_or_begin(["mqtts://club.example"]))
    changed = {name for name, content in contents().items() if content != before[name]}
    assert changed == {
        "roster.json",
        "logins.json",
        "broker.pem",
        "broker.key",
        "ann.invitation",
        "bob.invitation",
    }
    assert folder.read().passwords == register.passwords


@pytest.mark.parametrize("name", ["", "all", "meet-3", "../x", "a+b", "Zoë", "x" * 65, "Ann"])
def test_a_name_that_would_be_unsafe_or_confused_is_refused(folder, name):
    with pytest.raises(InputError, match="member"):
        folder.read().invite([name])


def test_whoever_gets_a_revoked_operators_name_is_no_operator(folder):
    register = folder.read()
    register.invite(["boss"], as_operators=True)
    register.revoke(["boss"])
    register.invite(["boss"])
    assert register.operators == []
    with pytest.raises(InputError, match="the members are ann, bob, boss"):
        register.revoke(["bos"])


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        NetworkFolder(tmp_path).read_or_begin(["mqtts://club.example"])


def test_a_hosted_broker_is_trusted_as_the_system_trusts_it(tmp_path):
    url = "wss://broker.example/mqtt"
    assert call_command("invite", tmp_path, "ann", "--hosted", url).returncode == 0
    access = read_invitation(NetworkFolder(tmp_path).invitation("ann"))
    assert (access.urls, access.username, access.certificate) == ((url,), "ann", None)


@pytest.mark.parametrize(
    ("address", "port", "url"),
    [
        ("Club.Example", None, "mqtts://club.example:8883"),
        ("club.example", 9000, "mqtts://club.example:9000"),
        ("club.example:443", 9000, "mqtts://club.example:443"),
        ("2001:db8::1", None, "mqtts://[2001:db8::1]:8883"),
    ],
)
def test_an_address_becomes_a_url(address, port, url):
    assert _url_of(address, port) == url


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_invitation_survives_being_saved_again(folder, encoding):
    path = folder.invitation("ann")
    before = read_invitation(path)
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert read_invitation(path) == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("}", "", "damaged"),
        ('"password"', '"pasword"', "pasword"),
        ("BEGIN CERTIFICATE-----\\n", "BEGIN CERTIFICATE-----\\nx", "damaged"),
        ("mqtts://127.0.0.1", "mqtt://club.example", "would show the password"),
        ('"name": "ann"', '"name": "bob"', "keys are not bob's"),
        ('"secret": "', '"secret": "AAAA', "keys are not ann's"),
        ('"cover": "', '"cover": "AAAA', "damaged"),
        ('"authority": "', '"authority": "AAAA', "damaged"),
        ('"ann"', '"a/b"', "cannot name a host"),
    ],
)
def test_a_damaged_invitation_is_explained(folder, old, new, cause):
    path = folder.invitation("ann")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_invitation(path)


def test_the_broker_option_takes_urls_an_invitation_or_both(folder):
    file = str(folder.invitation("ann"))
    assert access_from(["a:1, b:2", "mqtt://c"], None).urls == ("a:1", "b:2", "mqtt://c")
    both = access_from([file, "mqtts://localhost"], None)
    assert (both.name, both.urls) == ("ann", ("mqtts://localhost",))
    for brokers, network, cause in (
        (["absent.invitation"], None, "no invitation at"),
        ([file, "mqtt://club.example"], None, "would show the password"),
        ([file, file], None, "one invitation"),
        ([file], "other", "leave out --network"),
    ):
        with pytest.raises(InputError, match=cause):
            access_from(brokers, network)


async def test_a_released_folder_opens_whole_and_comes_out_sealed(released, start_command):
    club, port = NetworkFolder(released / "club"), free_port()
    old = {path.stem: json.loads(path.read_text()) for path in club.path.glob("invitations/*")}
    broker = start_command("broker", club.path, "--listen", "127.0.0.1", "--port", port)
    await eventually(lambda: is_listening(port))
    url = f"mqtts://127.0.0.1:{port}"
    new = {name: read_invitation(club.invitation(name), (url,)) for name in ("ann", "bob", "boss")}
    for name, was in old.items():
        now = json.loads(club.invitation(name).read_text())
        assert {
            key: now[key] for key in was.keys() - {"operators", "username"}
        }.items() < was.items()
    async with Listener(new["ann"]) as ann, Listener(new["bob"]) as bob:
        await ann.tell(bob, b"hello")
        assert ann.connection.members == old.keys() == new.keys()
        assert [name for name in (*new, "gone") if ann.connection.lets_ask(name)] == ["ann", "boss"]
    broker.terminate()
    said, noted = broker.communicate()
    assert said.count("Send ") == 3
    assert "every member needs their new invitation" in noted
    assert "whoever controls this machine can read all ratings" in noted


def test_an_old_invitation_names_the_step_that_replaces_it(released):
    hosted = NetworkFolder(released / "hosted")
    done = call_command("status", "--broker", hosted.invitation("ann"))
    assert done.returncode == 2
    assert "run `gossipknn invite FOLDER`" in done.stderr
    assert call_command("invite", hosted.path).returncode == 0
    access = access_of(hosted, "ann")
    assert (access.urls, access.publishes_per_s) == (("wss://broker.example/mqtt",), 10)
    with pytest.raises(InputError, match="gossipknn invite FOLDER"):
        Client(replace(access, keys=None))  # As a node of that version stored it.


async def test_a_brokers_machine_needs_no_key_and_hears_of_a_revocation(tmp_path):
    port, club = free_port(), NetworkFolder(tmp_path / "club")
    catalog = write_catalog(tmp_path / "films", COMMON)
    options = "--address", f"127.0.0.1:{port}", "--catalog", catalog
    assert call_command("invite", club.path, "ann", "eve", *options).returncode == 0
    ann, eve = access_of(club, "ann"), access_of(club, "eve")
    assert ann.catalog == "films"
    assert len(unpack(packed_catalog(ann.invitation))[0]) == len(COMMON)
    rented = NetworkFolder(tmp_path / "rented")
    shutil.copytree(club.for_broker.path, rented.for_broker.path)
    assert not any(ann.password in path.read_text() for path in rented.for_broker.path.iterdir())
    with embedded(rented, port):
        assert call_command("revoke", club.path, "eve").returncode == 0
    with embedded(rented, port):  # With the folder that it had before, which lets her in.
        async with Listener(ann) as anns:
            assert anns.gone == ["eve"]
        with pytest.raises(NetworkError, match="no longer a member"):
            await Client(eve).__aenter__()


def test_a_revocation_that_reached_no_one_says_so_and_can_be_repeated(tmp_path):
    folder = new_network(tmp_path, ["ann", "eve"], [free_port()], scheme="mqtt")
    for _ in range(2):
        done = call_command("revoke", tmp_path, "eve")
        assert (done.returncode, done.stdout) == (2, "")
        assert "have not been told" in done.stderr
    assert [*folder.read().passwords] == ["ann"]
