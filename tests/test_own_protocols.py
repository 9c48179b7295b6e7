"""A protocol of the user's own: it runs like a built-in one, and sees only one peer at a time."""

import ast
import bdb
import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import run_command
from invariants import Watch

from gossipknn import InputError, Protocol, Room, Run, Settings, simulate
from gossipknn.core.protocols.ask import ask
from gossipknn.core.protocols.greedy import greedy
from gossipknn.core.ratings import Ratings
from gossipknn.data.generate import generate

EXAMPLES = Path(__file__).parents[1] / "examples"
VICINITY, NN_DESCENT = (f"{EXAMPLES / name}.py:{name}" for name in ("vicinity", "nn_descent"))
# Each has rated a film of their own, so that a profile tells whose it is.
CLUB = Ratings.from_profiles({name: {"Alien": 4, name: 5} for name in ("ann", "bob", "cat", "dan")})


def run_club(turn, rounds=7, **hooks):
    return simulate(CLUB, k=2, protocol=Protocol(turn, **hooks), rounds=rounds)


def greet(peer):
    for stranger in peer.strangers:
        peer.ask(stranger)
        peer.enclose_profile()


def owner_of(profile):
    [name] = profile.keys() - {"Alien"}
    return name


@pytest.mark.parametrize("built_in", [ask, greedy], ids=str)
def test_a_copy_that_python_runs_does_just_what_the_compiled_one_does(built_in):
    ratings, settings = generate(30, 80, 6, seed=1).ratings, Settings(k=3, visitors=4)
    compiled, copy = (
        simulate(ratings, settings, protocol=protocol, hosts=2, rounds=10)
        for protocol in (built_in, replace(built_in, name="copy"))
    )
    assert str(copy.settings.protocol).startswith("copy@")
    assert np.array_equal(copy.graph.indices, compiled.graph.indices)
    assert np.array_equal(copy.graph.similarities, compiled.graph.similarities)
    # An envelope carries its protocol's fingerprint, and some compress better than others.
    counts = [run.frame().drop("seconds", "bytes", "sample_bytes") for run in (compiled, copy)]
    assert counts[0].rows() == counts[1].rows()
    assert copy.rounds[-1].bytes == pytest.approx(compiled.rounds[-1].bytes, rel=0.01)


def test_a_peer_reads_its_own_profile_and_those_that_it_was_sent():
    read = set()

    def answer(peer, ask):
        read.add((owner_of(peer.ratings_of()), owner_of(peer.ratings_of(ask.sender))))

    run = run_club(greet, answer=answer)
    held = {(me, other) for me in CLUB.users for other in run.neighborhood(me).profiles.users[1:]}
    assert read == held != set()


def test_there_is_no_state_behind_the_handle():
    handles = []
    run_club(handles.append, rounds=1)
    assert len(handles) == 4
    assert [name for name in dir(handles[0]) if re.match("_[^_]", name)] == []
    assert not hasattr(handles[0], "__dict__")
    with pytest.raises(InputError, match=r"AttributeError.*'_own'"):
        run_club(lambda peer: peer._own)


@pytest.mark.parametrize("member", ["ratings_of", "ask", "holds", "knows", "times_asked"])
@pytest.mark.parametrize("forge", [lambda known: 17, lambda known: known + 1, lambda known: "ann"])
def test_a_made_up_id_is_refused(member, forge):
    with pytest.raises(InputError, match="is no peer"):
        run_club(lambda peer: [getattr(peer, member)(forge(one)) for one in peer.strangers])


def test_a_profile_that_is_on_the_host_but_was_not_sent_cannot_be_read():
    with pytest.raises(InputError, match="does not hold that one's profile"):
        run_club(lambda peer: [peer.ratings_of(stranger) for stranger in peer.strangers])


@pytest.mark.parametrize(
    "use", [lambda peer: peer.ratings_of(), lambda peer: peer.memory, lambda peer: peer.held]
)
def test_a_handle_kept_from_another_peers_call_is_dead(use):
    handles = []

    def turn(peer):
        handles.append(peer)
        use(handles[0])

    with pytest.raises(InputError, match="from an earlier call"):
        run_club(turn)
    assert len(handles) == 2
    with pytest.raises(InputError, match="from an earlier call"):
        use(handles[1])


def test_changing_what_a_handle_returns_changes_nothing():
    emptied = set()

    def empty(**parts):
        for name, part in parts.items():
            emptied.update([name] if part else [])
            part.clear()

    def turn(peer):
        empty(neighbors=peer.neighbors, held=peer.held, strangers=peer.strangers)
        empty(own=peer.ratings_of())
        for entry in peer.held:
            empty(theirs=peer.ratings_of(entry.peer))
        greet(peer)

    tidy, untidy = run_club(greet), run_club(turn)
    assert emptied == {"neighbors", "held", "strangers", "own", "theirs"}
    for user in CLUB.users:
        wanted, found = (run.neighborhood(user).profiles for run in (tidy, untidy))
        assert found.users == wanted.users
        assert all(found.profile(at) == wanted.profile(at) for at in range(len(found.users)))


def test_each_peer_has_a_memory_of_its_own():
    memories = {}

    def turn(peer):
        peer.memory.append(name := owner_of(peer.ratings_of()))
        memories[name] = peer.memory

    run_club(turn, rounds=3, memory=list)
    assert memories == {name: [name] * 3 for name in CLUB.users}


@pytest.mark.parametrize(
    ("hook", "line", "cause"),
    [
        ("turn", "peer.neighbours", "AttributeError.*neighbours"),
        ("turn", "peer.enclose_profile()", "call ask first"),
        ("turn", "peer.ask(peer.longest_silent())", "None is no peer"),
        ("turn", "peer.ask()", "TypeError"),
        ("answer", "peer.ask(message.sender, 256)", "from 1 to 255"),
        ("answer", "peer.enclose_lead(message.sender, float('nan'))", "not a similarity"),
        ("learn", "message.leads[0]", "IndexError"),
        ("meet", "[peer.ask(one.peer) for one in message.leads * 9_000]", "one call may send"),
    ],
)
def test_a_mistake_points_at_the_users_line(tmp_path, hook, line, cause):
    (file := tmp_path / "mine.py").write_text(
        f"def wrong(peer, message=None):\n    {line}\n"
        "def greet(peer):\n    for stranger in peer.strangers: peer.ask(stranger)\n"
        f"import gossipknn\nmine = gossipknn.Protocol(**{{'turn': greet, {hook!r}: wrong}})\n"
    )
    with pytest.raises(InputError, match=rf"mine\.py, line 2: .*{cause}") as raised:
        simulate(CLUB, k=2, protocol=f"{file}:mine", rounds=7)
    assert str(raised.value).endswith(line)


def test_impossible_room_is_refused():
    with pytest.raises(InputError, match="room for leads is 0"):
        run_club(greet, room=lambda settings: Room(leads=0))


def test_a_debugger_steps_through_its_lines_and_can_look_at_the_peer():
    def turn(peer):
        doubled = 2 * peer.round
        peer.memory.append(doubled)

    class Stepper(bdb.Bdb):
        def trace_dispatch(self, frame, event, argument):
            is_ours = frame.f_code is turn.__code__
            return super().trace_dispatch(frame, event, argument) if is_ours else None

        def user_line(self, frame):
            shown = eval("peer.ratings_of()", frame.f_globals, frame.f_locals)
            line = frame.f_lineno - turn.__code__.co_firstlineno
            stops.append((owner_of(shown), line, frame.f_locals.get("doubled")))
            self.set_step()

    stops, run = [], run_club(turn, rounds=1, memory=list)
    Stepper().runcall(run.step)
    assert stops == [stop for name in CLUB.users for stop in [(name, 1, None), (name, 2, 4)]]


@pytest.mark.parametrize(("protocol", "rounds"), [(VICINITY, 15), (NN_DESCENT, 6)], ids=range(2))
def test_the_examples_converge_and_keep_the_invariants(protocol, rounds):
    run = Run(generate(80).ratings, Settings(k=5, visitors=5, protocol=protocol), hosts=2)
    assert Watch(run).step(rounds).recall >= 0.9
    assert run.rounds[0].recall < 0.9


def test_vicinity_converges_over_a_real_broker():
    options = "--k", 5, "--rounds", 15, "--processes", 2, "--protocol", VICINITY, "--json"
    done = run_command("launch", "generated:80", *options)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["rounds"][-1]["recall"] >= 0.9
    predicted = simulate(generate(80).ratings, k=5, protocol=VICINITY, hosts=2, rounds=15)
    assert result["rounds"][-1]["asks"] == pytest.approx(predicted.rounds[-1].asks, rel=0.2)


@pytest.mark.parametrize("name", ["dice", "vicinity", "nn_descent"])
def test_the_examples_use_only_public_names(name):
    nodes = list(ast.walk(ast.parse((EXAMPLES / f"{name}.py").read_text())))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    assert modules - sys.stdlib_module_names == {"gossipknn"}
    assert not [node.attr for node in nodes if getattr(node, "attr", "").startswith("_")]


def test_vicinity_fits_in_eighty_lines():
    assert len((EXAMPLES / "vicinity.py").read_text().splitlines()) <= 80
