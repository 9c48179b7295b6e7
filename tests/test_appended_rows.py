"""A table that grows gives a node just what a fresh read of it would."""

import random
from datetime import datetime, timedelta

import pytest

from gossipknn.data.load import load
from gossipknn.errors import InputError
from gossipknn.node.sharding import shard_of
from gossipknn.node.table import appends, reading
from gossipknn.node.table.applying import apply
from gossipknn.node.table.reading import TableFile

ROWS = 7_000  # Past the head of a file, within which any change is read whole.
STARS = ["1", "2.5", "3", "4", "4.5", "5"]


def time_in(form, dice):
    return (datetime(2024, 1, 1) + timedelta(dice.randrange(200))).strftime(form)


FORMS = {  # The header, a row, and whether every change can be read by itself.
    "no times": ("user,item,rating\n", lambda d, u, i: f"{u},{i},{d.choice(STARS)}\n", True),
    "times out of order": (
        "userId,movieId,rating,timestamp\r\n",
        lambda d, u, i: f"{u},{i},{d.choice(STARS)},{d.choice(['', *'123456789'])}\r\n",
        True,
    ),
    "MovieLens 1M": ("", lambda d, u, i: f"{u}::{i}::{d.randint(1, 5)}::{10**9 + i * u}\n", True),
    "dates, quotes and decimal commas": (
        "\ufeffUser;Movie;Rating;Date\n",
        lambda d, u, i: f'zoë {u};"a; {i}";{d.randint(1, 4)},5;{time_in("%Y-%m-%d", d)}\n',
        True,
    ),
    "seen": ("user,item,rating\n", lambda d, u, i: f"{u},{i},{d.choice([-1, *STARS])}\n", True),
    "counts": ("user,item,plays\n", lambda d, u, i: f"{u},{i},{d.randrange(300)}\n", True),
    "no values": ("user\titem\n", lambda d, u, i: f"user{u}\t{i}\n", True),
    "old Mac lines": ("user,item\r", lambda d, u, i: f"user{u},{i}\r", False),
    "days that may be months": (
        "user,item,rating,date\n",
        lambda d, u, i: f"{u},{i},{d.choice(STARS)},{time_in('%m/%d/%Y', d)}\n",
        False,
    ),
    "titles in two spellings": (
        "user,title,rating\n",
        lambda d, u, i: f"{u},{d.choice(['Heat', 'heat']) if i % 50 == 0 else 'Up'} {i},4\n",
        False,
    ),
}


class Followed:
    """The profiles that the news of a table add up to."""

    def __init__(self, path, shard=(0, 1)):
        self.path, self.shard, self.whole_reads = path, shard, 0
        self.table = TableFile(str(path), None, shard)
        self.profiles = profiles_in(self.table.read().ratings)

    def append(self, text, encoding="utf-8"):
        with self.path.open("ab") as file:
            file.write(text.encode(encoding) if isinstance(text, str) else text)
        return self.poll()

    def poll(self):
        if news := self.table.poll():
            self.whole_reads += news.users is None
            for user in [*self.profiles] if news.users is None else news.users:
                self.profiles.pop(user, None)
            self.profiles |= profiles_in(news.ratings)
        return news

    def is_fresh(self):
        return self.profiles == profiles_in(shard_of(load(self.path).ratings, *self.shard))


def profiles_in(ratings):
    return {
        user: (ratings.profile(row), {*ratings.seen.get(user, ())}, ratings.has_stars)
        for row, user in enumerate(ratings.users)
    }


def write_table(path, form="no times"):
    header, row, _ = FORMS[form]
    dice = random.Random(0)
    rows = (row(dice, dice.randint(1000, 1200), dice.randint(1000, 1100)) for _ in range(ROWS))
    path.write_bytes((header + "".join(rows)).encode())
    return path


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "ratings.csv")


@pytest.mark.parametrize("form", FORMS)
def test_rows_written_in_any_pieces_give_what_a_fresh_read_does(tmp_path, form):
    _, row, is_piecemeal = FORMS[form]
    path, dice = write_table(tmp_path / "ratings.csv", form), random.Random(form)
    shards = [Followed(path, (shard, 2)) for shard in range(2)]
    for _ in range(2):
        rows = [row(dice, dice.randint(1180, 1210), dice.randint(1000, 1105)) for _ in range(30)]
        rows += [
            rows[0].replace("1", "01", 1),
            " " + rows[1],
            "nonsense" + rows[0][-1],
            rows[0][-1],
        ]
        text = "".join(dice.sample(rows, len(rows))).encode()
        cut = dice.randrange(len(text))
        for piece in text[:cut], text[cut:]:
            shards[0].append(piece)
            shards[1].poll()
        assert all(shard.is_fresh() for shard in shards)
    assert (shards[0].whole_reads == 0) == is_piecemeal


def test_half_a_line_waits_for_the_rest_and_a_bad_one_is_named(table, caplog):
    followed = Followed(table)
    assert not followed.append("oops\nann,heat,4")
    assert not followed.poll()
    assert f"skipped line {ROWS + 2}: it has no item" in caplog.text
    assert "its last line is left until" in caplog.text
    assert followed.append(".5\n").ratings.profile(0) == {"heat": 4.5}


def test_a_node_that_starts_in_the_middle_of_a_line_catches_up(table):
    table.write_text(table.read_text() + "ann,heat,4")
    followed = Followed(table)
    followed.append(".5\nann,up,")
    assert followed.profiles["ann"][0] == {"heat": 4.5}
    followed.append("3\n")
    assert (followed.is_fresh(), followed.whole_reads) == (True, 1)


@pytest.mark.parametrize(
    "pieces",
    [
        ["ann,heat,-1\n", "1001,1001,-1\n"],  # From now on, -1 means seen.
        ["ann,heat,-1\nann,up,3\n", "ann,up,-1\n"],  # She has no rating left.
        ["ann,heat,-1\n", "bob,up,-2\n"],  # It is a rating after all.
        ["zoë,heat,4\n".encode("cp1252"), "zoë,up,4\n".encode("cp1252")],
        ['ann,"two\n', 'lines",4\n'],
        ["ann,heat,4\n" * 1_000],
    ],
    ids=lambda pieces: repr(pieces)[:40],
)
def test_rows_that_change_how_the_table_is_read(table, pieces):
    followed = Followed(table)
    for piece in pieces:
        try:
            followed.append(piece)
        except InputError as error:
            followed.table.refuse(error)
    assert followed.is_fresh()


@pytest.mark.parametrize("edit", ["same length", "shorter", "new file", "approved"])
def test_an_edit_is_seen_though_the_writing_never_stops(table, tmp_path, monkeypatch, edit):
    monkeypatch.setattr(appends, "AUDIT_BYTES_PER_S", 1e12 if edit == "same length" else 1e-9)
    followed, (header, *rows) = Followed(table), table.read_text().splitlines(keepends=True)
    rows[:1] = [] if edit == "shorter" else ["mary" + rows[0][4:]]
    new = table if edit in ("same length", "shorter") else tmp_path / "new.csv"
    new.write_text(header + "".join(rows[: ROWS * 4 // 5] if edit == "approved" else rows))
    if new != table:
        apply(str(new), table, allow_shrink=edit == "approved")
    for at in range(reading.TRICKLE_POLLS + 2):
        followed.append(f"ann,a film with a long name {at},4\n")
    assert (followed.is_fresh(), followed.whole_reads) == (True, 1)


def test_a_copy_that_is_under_way_is_not_taken_for_a_table(table):
    followed, text = Followed(table), table.read_text()
    table.write_text(text[:100])
    for _ in range(2 * reading.TRICKLE_POLLS):
        assert not followed.append("ann,heat,4\n" * 10_000)


def test_new_titles_are_read(table):
    followed = Followed(table)
    table.with_name("movies.csv").write_text("movieId,title\n1001,Heat (1995)\n")
    assert not followed.poll()
    assert followed.poll().catalog["1001"].title == "Heat (1995)"
