"""Members of a club over a real broker: what they share, remember and forget."""

import asyncio
import subprocess

import pytest
from club import (
    BOBS,
    COMMON,
    held_by,
    running_member,
    saved_by,
    titles_for,
    write_catalog,
    write_export,
)
from conftest import eventually, run_command

from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.background import public_ratings
from gossipknn.data.catalog import Film
from gossipknn.data.matching import new_film
from gossipknn.data.personal import load_catalog
from gossipknn.errors import InputError, NetworkError
from gossipknn.personal import membership
from gossipknn.personal.collection import Collection
from gossipknn.personal.state import opened_state, state_path
from gossipknn.recommend.recommender import recommend
from gossipknn.transport.access import Access
from gossipknn.transport.client import Client
from gossipknn.transport.questions import Titles, Versions
from simulator.benchmarks.club import kill_repeatedly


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
            ann.collection.state.notes.replace({})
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
        await eventually(lambda: b"jaws (1975)" in saved_by(ann))
        assert await titles_for(ann) == ["Jaws (1975)", "Fargo (1996)"]
        await eventually(lambda: (sample := ann.host.sample()) and "jaws:1975" in sample.items)

        bob.collection.keep_private(["Jaws"])
        await bob.share()
        await eventually(lambda: b"jaws" not in saved_by(ann))
        await eventually(lambda: "jaws:1975" not in ann.own_catalog())
        await eventually(lambda: "jaws:1975" not in ann.host.store.item_names.names)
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
        await eventually(lambda: b"bob" not in saved_by(ann))
        assert not {"jaws:1975", "fargo:1996"} & ann.own_catalog().keys()


async def test_leave_stops_a_running_node_for_good(mosquitto, tmp_path, start_command):
    export, data = write_export(tmp_path / "export.csv", BOBS), tmp_path / "bob"
    command = ["node", export, "--name", "Bob Ö", "--broker", mosquitto.url, "--data", data]
    async with running_member("ann", mosquitto.url, tmp_path, COMMON) as ann:
        bob = start_command(*command, "--private", "fargo", "--yes", stdin=subprocess.DEVNULL)
        await eventually(lambda: ann.archive.entries or bob.poll() is not None)
        assert await titles_for(ann) == ["Jaws (1975)"]
        left = await asyncio.to_thread(run_command, "leave", "--data", data)
        assert (left.returncode, bob.wait()) == (0, 0), left.stderr
        await eventually(lambda: not ann.archive.entries)
        assert await titles_for(ann) == []

    said = bob.stdout.read()
    for part in "Bob Ö", "4 films", "Fargo (1996)":
        assert part in said
    again = run_command(*command, stdin=subprocess.DEVNULL)
    assert again.returncode == 2
    assert "pass --yes" in again.stderr
    with opened_state(state_path("Bob Ö", data)) as state:
        assert len(Collection(state).profile) == len(BOBS)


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


async def test_the_background_advises_but_is_never_sent(mosquitto, tmp_path):
    folder = write_catalog(tmp_path / "catalog", [*COMMON, "Ran (1985)", "Brazil (1985)"])
    rows = [f"{user},{film},{2 if film == 5 else 5}" for user in range(40) for film in range(1, 6)]
    (folder / "ratings.csv").write_text("\n".join(["userId,movieId,rating", *rows]))
    url, catalog = mosquitto.url, load_catalog(folder)
    async with running_member("ann", url, tmp_path, COMMON, catalog=catalog) as ann:
        assert await titles_for(ann) == []
        ann.background = public_ratings(folder)
        [film, *_] = recommend(await ann.own_view(), ann.own_catalog(), 10)
        assert (film.title, film.source) == ("Ran (1985)", "background")
        await ann.has_joined.wait()
        async with running_member("bob", url, tmp_path, COMMON, catalog=catalog) as bob:
            await eventually(lambda: held_by(bob, "ann/ann") and bob.is_resting)
            assert (list(bob.others()), await titles_for(bob)) == (["ann/ann"], [])
            assert set(bob.host.held_addresses(with_sample=True)) == {"ann/ann"}
            assert set(held_by(bob, "ann/ann")) == {"1", "2", "3"}


async def test_a_seen_film_is_not_offered_and_no_answer_gives_it_away(mosquitto, tmp_path):
    async with (
        running_member("bob", mosquitto.url, tmp_path, BOBS),
        running_member("ann", mosquitto.url, tmp_path, COMMON) as ann,
        Client(mosquitto.url) as client,
    ):

        async def answers():
            return (
                await client.recommend("ann"),
                await client.predict("ann", "Jaws"),
                await client.caller.call("ann", Titles(["ran:1985"]), dict[str, Film], 60),
                await client.caller.call("ann", Versions(["ann"]), dict[str, int], 60),
            )

        await eventually(lambda: ann.archive.entries)
        before = await answers()
        for title in "Jaws (1975)", "Ran (1985)":
            ann.collection.change(*new_film(title), shelf="seen")
        await ann.share()
        assert await titles_for(ann) == ["Fargo (1996)"]
        assert await answers() == before


async def test_the_sample_advises_without_its_copies_of_the_archived(mosquitto, tmp_path):
    stale, kims = {"heat:1995": 4, "showgirls:1995": 5}, {"heat:1995": 4, "ran:1985": 5}
    sample = Ratings.from_profiles({"bob/bob": stale, "shop/kim": kims})
    async with (
        running_member("bob", mosquitto.url, tmp_path, COMMON),
        running_member("ann", mosquitto.url, tmp_path, COMMON) as ann,
    ):
        await eventually(lambda: ann.is_online and ann.archive.entries)
        ann.host.sample = lambda: sample
        passed_on = (await ann.own_view()).sample
        assert (passed_on.users, passed_on.profile(0)) == (["shop/kim"], kims)
        assert (await ann.own_view()).sample is passed_on
        sample = sample.take([0])
        assert (await ann.own_view()).sample is None
