"""Applying a new table: by the command, and by a node whose file changes."""

import asyncio
import logging
import sys
from contextlib import asynccontextmanager
from hashlib import md5
from itertools import count
from uuid import UUID

import polars as pl
import pytest
from conftest import eventually, running_node

from gossipknn.errors import InputError
from gossipknn.node.table import following
from gossipknn.node.table.applying import apply
from gossipknn.node.table.following import Follower

HEADER = "user,item,rating\n"
USERS = [f"u{at:02}" for at in range(40)]


def table_of(users, stars=4.5, films=5):
    rows = (f"{user},f{int(user[1:]) % 7 + at},{stars}\n" for user in users for at in range(films))
    return HEADER + "".join(rows)


WHOLE = table_of(USERS)
NEWER = table_of([*USERS[2:], "u99"]) + "u05,new,1\n"
TOO_BUSY = "".join(f"u07,{UUID(bytes=md5(b'%d' % at).digest())},4\n" for at in range(60_000))
UNFIT = {
    "a profile too large to send": (NEWER + TOO_BUSY, "do not fit in a 1 MB envelope"),
    "cut in a number": (WHOLE[:-3], "middle of a line"),
    "cut after a row": (table_of(USERS[:30]), "lacks 10 of the 40 users"),
    "cut, in order of time": (table_of(USERS, films=4), "lacks 40 of the 200 ratings"),
    "of other users": (WHOLE.replace("\nu", "\nv"), "lacks 40 of the 40 users"),
    "a header alone": (HEADER, "no ratings"),
    "empty": ("", "empty"),
}


@pytest.fixture
def files(tmp_path):
    (tmp_path / "live").mkdir()
    (table := tmp_path / "live" / "ratings.csv").write_text(WHOLE)
    return tmp_path / "new.csv", table


@pytest.mark.parametrize(("text", "cause"), UNFIT.values(), ids=UNFIT)
def test_an_unfit_table_is_refused_and_nothing_is_touched(files, text, cause):
    new, table = files
    new.write_text(text)
    with pytest.raises(InputError, match=f"new.csv was not applied: .*{cause}"):
        apply(str(new), table)
    assert table.read_text() == WHOLE
    assert list(table.parent.iterdir()) == [table]


def test_a_broken_table_is_replaced_but_no_other_kind_of_file(files):
    new, table = files
    new.write_text(WHOLE)
    for broken in "", HEADER[:7], HEADER + 'a,"b':
        table.write_text(broken)
        assert apply(str(new), table).changes.added == USERS
    table.write_text(titles := "movieId,title\n1,Heat (1995)\n")
    with pytest.raises(InputError, match="does not look like a rating table"):
        apply(str(new), table, allow_shrink=True)
    assert table.read_text() == titles


@pytest.mark.parametrize("form", ["utf-8", "utf-8-sig", "utf-16", "parquet"])
def test_a_table_in_any_form_takes_the_old_ones_place_and_mode(files, form):
    new, table = files
    table.chmod(0o640)
    if form == "parquet":
        pl.read_csv(NEWER.encode()).write_parquet(new)
    else:
        new.write_text(NEWER, form, newline="\r\n")
    assert apply(str(new), table.parent).changes == (["u99"], ["u05"], ["u00", "u01"])
    assert table.read_bytes() == new.read_bytes()
    assert sys.platform == "win32" or table.stat().st_mode & 0o777 == 0o640


@asynccontextmanager
async def following_node(url, table, shard):
    follower = Follower(str(table), None, (shard, 2))
    async with running_node(f"h{shard}", url, follower.read().ratings, k=5) as node:
        task = asyncio.create_task(follower.follow(node))
        yield node, follower
        task.cancel()


async def test_nodes_follow_good_tables_and_keep_theirs_through_bad_ones(
    mosquitto, files, monkeypatch, caplog
):
    monkeypatch.setattr(following, "POLL_S", 0.05)
    caplog.set_level(logging.ERROR, following.__name__)
    new, table = files
    async with (
        following_node(mosquitto.url, table, 0) as (left, one),
        following_node(mosquitto.url, table, 1) as (right, other),
    ):
        hosts, put = [left.host, right.host], []

        def peers():
            return sorted(peer for host in hosts for peer in host.peers())

        def holders_of(user):
            held = (host.neighborhood(peer) for host in hosts for peer in host.peers())
            return sum(any(at.endswith(user) for at in one.profiles.users[1:]) for one in held)

        for host in hosts:
            host.put = lambda ratings, real=host.put: put.extend(ratings.users) or real(ratings)
        await eventually(lambda: holders_of("u00") > 5)
        new.write_text(NEWER)
        apply(str(new), table)
        await eventually(lambda: one.applied == other.applied == 1)
        assert peers() == [*USERS[2:], "u99"]
        assert sorted(put) == ["u05", "u99"]
        await eventually(lambda: not holders_of("u00"))

        def refusals(cause):
            return sum(cause in message for message in caplog.messages)

        for text, cause in (
            (WHOLE + TOO_BUSY, "do not fit"),
            (NEWER[:-2], "middle of a line"),
            (table_of(USERS[:9]), "lacks 32 of"),
        ):
            table.write_text(text)
            await eventually(lambda cause=cause: refusals(cause) == 2)
        # Beside the spoiled file this looks whole, but the nodes remember their last good table.
        new.write_text(table_of(USERS[:10]))
        apply(str(new), table)
        await eventually(lambda: refusals("lacks 31 of") == 2)
        assert (len(peers()), one.is_refused) == (39, True)

        apply(str(new), table, allow_shrink=True)
        await eventually(lambda: one.applied == other.applied == 2)
        assert (peers(), one.is_refused) == (USERS[:10], False)
        table.write_text(table_of(USERS[:3]))  # Leave was given for that one table only.
        await eventually(lambda: refusals("lacks 7 of") == 2)


async def test_a_node_takes_up_rows_while_the_writing_goes_on(mosquitto, files, monkeypatch):
    monkeypatch.setattr(following, "POLL_S", 0.05)
    _, table = files
    table.write_text(WHOLE + "u00,old,-1\n" * 7_000)
    async with following_node(mosquitto.url, table, 0) as (node, follower):
        user, rows = node.host.peers()[0], count()

        def append_and_look(text):
            with table.open("a") as file:
                file.write(f"{text}\nbusy,{next(rows)},3\n")
            return node.host.neighborhood(user)

        await eventually(lambda: append_and_look(f"{user},new,5").profiles.profile(0).get("new"))
        await eventually(lambda: "watched" in append_and_look(f"{user},watched,-1").seen)
        assert (follower.applied, follower.is_refused) == (0, False)


def test_one_persons_list_is_not_published_as_a_table(tmp_path):
    (path := tmp_path / "mine.csv").write_text("Heat,Mann,4\nAlien,Scott,5\nUp,Docter,3\n")
    with pytest.raises(InputError, match="one person's list"):
        Follower(str(path), None, (0, 1)).read()
