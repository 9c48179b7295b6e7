"""Members of a club over a real broker: what they share, remember and forget."""

import asyncio
import os
import subprocess

import pytest
from club import COMMON, running_member, write_export
from conftest import GOSSIPKNN, eventually, run_command

from gossipknn.core.settings import Settings
from gossipknn.data.catalog import Film
from gossipknn.errors import InputError, NetworkError
from gossipknn.personal import membership
from gossipknn.personal.collection import Collection
from gossipknn.personal.state import opened_state, state_path
from gossipknn.recommend.recommender import recommend
from gossipknn.transport.access import Access
from gossipknn.transport.client import Client
from gossipknn.transport.questions import Titles
from simulator.benchmarks.club import kill_repeatedly

BOBS = {**COMMON, "Jaws (1975)": 5, "Fargo (1996)": 4.5}


async def titles_for(member):
    view = await member.own_view()
    return [film.title for film in recommend(view, member.own_catalog(), 10)]


def held_by(member, address):
    held = member.host.neighborhood(member.name).profiles
    return held.profile(held.users.index(address)) if address in held.users else None


async def test_a_private_film_looks_like_one_that_was_never_rated(mosquitto, tmp_path):
    url, secrets = mosquitto.url, {"Jaws (1975)": 5, "Showgirls (1995)": 5}
    async with (
        running_member("bob", url, tmp_path, BOBS) as bob,
        running_member("ann", url, tmp_path, COMMON | secrets, ["Jaws", "Showgirls"]) as ann,
        Client(url) as client,
    ):

        async def answers():
            items = Titles(["showgirls:1995", "jaws:1975", "heat:1995"])
            with pytest.raises(InputError, match="no film"):
                await client.predict("ann", "Showgirls")
            return (
                await client.recommend("ann"),
                await client.predict("ann", "Jaws"),
                await client.neighbors("ann"),
                await client.caller.call("ann", items, dict[str, Film], 60),
            )

        await eventually(lambda: ann.archive.entries and held_by(bob, "ann/ann"))
        assert set(held_by(bob, "ann/ann")) == {"heat:1995", "alien:1979", "up:2009"}
        assert await titles_for(ann) == ["Fargo (1996)"]
        with_secrets = await answers()
        assert set(with_secrets[3]) == {"heat:1995"}

        with ann.collection.state.transaction():
            ann.collection.state.private.replace({})
            ann.collection.state.exported.update({"jaws:1975": None, "showgirls:1995": None})
        await ann.share()
        assert await answers() == with_secrets


async def test_a_new_export_and_a_new_mark_reach_the_neighbors(mosquitto, tmp_path):
    async with (
        running_member("bob", mosquitto.url, tmp_path, COMMON) as bob,
        running_member("ann", mosquitto.url, tmp_path, COMMON) as ann,
    ):
        written = write_export(bob.export.path, BOBS).read_bytes()
        await eventually(lambda: (held_by(ann, "bob/bob") or {}).get("jaws:1975"))
        assert await titles_for(ann) == ["Jaws (1975)", "Fargo (1996)"]
        await eventually(lambda: b"Jaws" in ann.collection.state.path.read_bytes())

        bob.collection.keep_private(["Jaws"])
        await bob.share()
        await eventually(lambda: b"jaws" not in ann.collection.state.path.read_bytes().lower())
        assert await titles_for(ann) == ["Fargo (1996)"]
        assert bob.export.path.read_bytes() == written


async def test_the_absent_advise_but_are_no_neighbors_until_they_leave(mosquitto, tmp_path):
    url, wanted = mosquitto.url, ["Jaws (1975)", "Fargo (1996)"]
    async with running_member("ann", url, tmp_path, COMMON) as ann, Client(url) as client:
        async with running_member("bob", url, tmp_path, BOBS):
            await eventually(lambda: b"Jaws" in ann.collection.state.path.read_bytes())
        await eventually(lambda: not held_by(ann, "bob/bob"))
        assert await client.neighbors("ann") == []
        assert [film.title for film in await client.recommend("ann")] == wanted

    mosquitto.kill()
    with pytest.raises(NetworkError, match="have not been told"):
        await membership.leave(state_path("bob", tmp_path))
    async with running_member("ann", url, tmp_path, COMMON) as ann:
        assert not ann.is_online
        assert await titles_for(ann) == wanted
        mosquitto.start()
        await eventually(lambda: ann.is_online)
        await membership.leave(state_path("bob", tmp_path))
        await eventually(lambda: not ann.archive.entries)
        assert await titles_for(ann) == []
        assert b"bob" not in ann.collection.state.path.read_bytes()


async def test_leave_stops_a_running_node_for_good(mosquitto, tmp_path, start_command):
    export, data = write_export(tmp_path / "export.csv", BOBS), tmp_path / "bob"
    command = ["node", export, "--name", "Bob Ö", "--broker", mosquitto.url, "--data", data]
    async with running_member("ann", mosquitto.url, tmp_path, COMMON) as ann:
        bob = start_command(*command, "--private", "fargo", stdin=subprocess.DEVNULL)
        await eventually(lambda: ann.archive.entries or bob.poll() is not None)
        assert await titles_for(ann) == ["Jaws (1975)"]
        left = await asyncio.to_thread(run_command, "leave", "--data", data)
        assert (left.returncode, bob.wait()) == (0, 0), left.stderr
        await eventually(lambda: not ann.archive.entries)
        assert await titles_for(ann) == []

    said = bob.stdout.read()
    for part in "'Bob Ö', and 4 films", mosquitto.url, "anyone who can reach it", "Fargo (1996)":
        assert part in said
    again = run_command(*command, stdin=subprocess.DEVNULL)
    assert again.returncode == 2
    assert "pass --yes" in again.stderr
    with opened_state(state_path("Bob Ö", data)) as state:
        assert len(Collection(state).profile) == len(BOBS)


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_at_a_terminal_nothing_is_shared_without_a_yes(mosquitto, tmp_path):
    export = write_export(tmp_path / "export.csv", COMMON)
    command = ["node", export, "--name", "ann", "--broker", mosquitto.url, "--data", tmp_path]
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"\n")
    done = subprocess.run([*GOSSIPKNN, *command], stdin=terminal, stdout=terminal, timeout=300)
    os.close(terminal)
    with os.fdopen(keyboard, "rb") as screen:
        assert b"Share them?" in screen.read1()
    assert done.returncode == 1
    with opened_state(state_path("ann", tmp_path)) as state:
        assert state.membership is None


async def test_a_newcomer_is_told_what_to_do_about_the_catalog(mosquitto, tmp_path):
    access = Access((mosquitto.url,))
    with opened_state(tmp_path / "new.sqlite") as state:
        async with running_member("ann", mosquitto.url, tmp_path, COMMON) as ann:
            await eventually(lambda: "meet-0" in ann.host.channels and ann.host.round > 5)
            with pytest.raises(InputError, match="leave out --catalog"):
                await membership.settings_for(state, access, "1234abcd", {})
        membership.join(state, "new", access, Settings(k=7, naming="1234abcd"))
        mosquitto.kill()
        with pytest.raises(InputError, match=r"you gave none.*--catalog ml-latest-small"):
            await membership.settings_for(state, access, "none", {})
        assert (await membership.settings_for(state, access, "1234abcd", {})).k == 7


async def test_with_an_invitation_the_host_is_the_logins_and_the_name_is_kept(mosquitto, tmp_path):
    login = Access((mosquitto.url,), name="bob")
    async with running_member("ann", mosquitto.url, tmp_path, COMMON) as ann:
        async with running_member("Robert B.", login, tmp_path, BOBS) as bob:
            await eventually(lambda: "bob/Robert B." in ann.archive.entries)
            with pytest.raises(InputError, match=r"shares as 'Robert B\.'"):
                membership.check_name(bob.collection.state, "bob")
        await membership.leave(membership.member_path("bob", tmp_path))
        await eventually(lambda: not ann.archive.entries)


def test_a_killed_node_keeps_every_rating_that_it_confirmed(mosquitto, tmp_path):
    kills = kill_repeatedly(4, mosquitto.url, tmp_path, seed=1)
    assert kills.confirmed > 0
    assert (kills.lost, kills.failed_starts) == (0, 0)
