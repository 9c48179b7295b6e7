"""An idle club: what its members send, and how soon a rating or a crash is noticed.

At the true speed, `--speed 1`, it takes about 25 minutes and hardly any CPU.
"""

import argparse
import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gossipknn.broker.folder import NetworkFolder
from gossipknn.broker.register import Register
from gossipknn.core.addresses import address_of
from gossipknn.data.matching import new_film
from gossipknn.data.personal import LinkedCatalog
from gossipknn.node.heartbeats import Rhythm
from gossipknn.node.pacing import MEMBER, Pace
from gossipknn.personal import membership
from gossipknn.personal.collection import STARS, Collection
from gossipknn.personal.export import ExportReader
from gossipknn.personal.member import Member
from gossipknn.personal.state import claim, opened_state, state_path
from gossipknn.transport.access import LOOPBACK, Access
from gossipknn.transport.invitation import read_invitation
from gossipknn.transport.loop import run
from simulator.benchmarks.club import BROKER_URL, printed, start
from simulator.benchmarks.running import Processes, wait_for

MEMBERS, FILMS, FILMS_EACH = 10, 1_000, 300
MONTH_S = 30 * 24 * 3600


def faster(pace: Pace, speed: float) -> Pace:
    assert pace.rhythm
    first_s, longest_s, grace_s = (seconds / speed for seconds in astuple(pace.rhythm))
    return Pace(
        rhythm=Rhythm(first_s=first_s, longest_s=longest_s, grace_s=grace_s),
        settled_round_s=pace.settled_round_s / min(speed, 10),
        keep_alive_s=max(round(pace.keep_alive_s / speed), 1),
    )


@asynccontextmanager
async def member_running(
    name: str,
    access: Access,
    export: Path,
    pace: Pace,
    private: Iterable[str] = (),
    catalog: LinkedCatalog | None = None,
) -> AsyncIterator[Member]:
    """In this process, with its state beside its export."""
    path, started = state_path(membership.host_for(name, access), export.parent), []

    async def live() -> None:
        with claim(path), opened_state(path) as state:
            collection = Collection(state)
            reader = ExportReader(export, catalog, collection)
            settings = await membership.settings_for(state, access, reader.naming, {})
            reader.adopt()
            collection.keep_private(private)
            membership.join(state, name, access, settings)
            member = Member(name, access, settings, collection, reader, pace)
            await member.share()
            started.append(member)
            await member.run()

    living = asyncio.create_task(live())
    try:
        await seconds_until(lambda: started or living.done())
        if started:
            yield started[0]
    finally:
        for member in started:
            member.stop()
        await living


class Passage(NamedTuple):
    """Of one MQTT packet of any type, pings included."""

    at: float
    size: int


@dataclass
class Tap:
    """Stands between one member and a broker, and notes all that passes either way."""

    sent: list[Passage] = field(default_factory=list)
    received: list[Passage] = field(default_factory=list)
    is_cut: bool = False  # Then nothing passes, and neither end is told.

    @asynccontextmanager
    async def before(self, access: Access) -> AsyncIterator[Access]:
        serve = partial(self._serve, access.endpoints[0].port)
        server = await asyncio.start_server(serve, LOOPBACK, 0)
        try:
            yield replace(access, urls=(f"mqtt://{LOOPBACK}:{server.sockets[0].getsockname()[1]}",))
        finally:
            server.close()

    async def _serve(
        self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        from_broker, to_broker = await asyncio.open_connection(LOOPBACK, port)
        ways = (reader, to_broker, self.sent), (from_broker, writer, self.received)
        with suppress(asyncio.CancelledError):  # Python 3.11 would log it.
            await asyncio.gather(*(self._pass(*way) for way in ways))

    async def _pass(
        self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, log: list[Passage]
    ) -> None:
        with suppress(OSError, asyncio.IncompleteReadError):
            while True:
                header = await source.readexactly(2)
                while header[-1] & 0x80:
                    header += await source.readexactly(1)
                length = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(header[1:]))
                packet = header + await source.readexactly(length)
                if not self.is_cut:
                    log.append(Passage(time.monotonic(), len(packet)))
                    sink.write(packet)
        sink.close()


async def seconds_until(condition: Callable[[], object]) -> float:
    began = time.monotonic()
    async with asyncio.timeout(900):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return time.monotonic() - began


def _export(path: Path, dice: random.Random) -> Path:
    films = dice.sample(range(FILMS), FILMS_EACH)
    rows = (f"Film {film},2000,{dice.choice(STARS)}\n" for film in films)
    path.write_text("title,year,rating\n" + "".join(rows))
    return path


async def measure(accesses: dict[str, Access], folder: Path, speed: float) -> None:
    pace, dice = faster(MEMBER, speed), random.Random(0)
    taps, members = [Tap() for _ in accesses], []
    async with AsyncExitStack() as stack:
        for tap, (name, access) in zip(taps, accesses.items(), strict=True):
            tapped = await stack.enter_async_context(tap.before(access))
            running = member_running(name, tapped, _export(folder / f"{name}.csv", dice), pace)
            members.append(await stack.enter_async_context(running))
            await members[-1].has_joined.wait()
        await seconds_until(lambda: all(member.is_resting for member in members))
        await _report_idle(taps, speed)
        await _report_rating(members, taps)
        await _report_crash(members, taps[0], speed)


async def _report_idle(taps: list[Tap], speed: float) -> None:
    assert MEMBER.rhythm
    beat_s = MEMBER.rhythm.longest_s
    await asyncio.sleep(beat_s / speed)  # The intervals are still doubling.
    began, idle_s = time.monotonic(), 3 * beat_s
    await asyncio.sleep(idle_s / speed)
    sent = [[one for one in tap.sent if one.at > began] for tap in taps]
    received = [[one for one in tap.received if one.at > began] for tap in taps]
    print(f"| MQTT packets a minute, from the busiest | {60 * max(map(len, sent)) / idle_s:.2f} |")
    for what, logs in ("Sent", sent), ("Received", received):
        size = sum(one.size for log in logs for one in log)
        print(f"| {what} by all in a month | {size * MONTH_S / idle_s / 1e6:.0f} MB |", flush=True)


async def _report_rating(members: list[Member], taps: list[Tap]) -> None:
    (rater, *others), began = members, time.monotonic()
    address, (item, film) = address_of(rater.host.name, rater.name), new_film("Heat (1995)")
    rater.collection.change(item, film, stars=5)
    await rater.share()
    await seconds_until(lambda: all(item in one.archive.entries[address].profile for one in others))
    print(f"| Until all have a new rating | {time.monotonic() - began:.1f} s |")
    await seconds_until(lambda: not any(member.is_resting for member in members))
    await seconds_until(lambda: all(member.is_resting for member in members))
    size = sum(one.size for tap in taps for one in tap.sent + tap.received if one.at > began)
    print(f"| Sent and received until all rest again | {size / 1e6:.2f} MB |", flush=True)


async def _report_crash(members: list[Member], tap: Tap, speed: float) -> None:
    """At the worst moment: just after a heartbeat that promises the longest wait."""
    assert MEMBER.rhythm
    victim, *others = members
    address, counts = address_of(victim.host.name, victim.name), victim.driver.connection.counts
    gap_s = 0.0
    while gap_s * speed < MEMBER.rhythm.longest_s / 2:
        gap_s = await seconds_until(partial(_has_sent_more, counts, counts["packets_sent"]))
    await asyncio.sleep(0.1)
    tap.is_cut = True
    seconds = await seconds_until(
        lambda: not any(one.others()[address].is_online for one in others)
    )
    print(f"| Until all show one who vanished as away | {seconds * speed:.0f} s |")
    tap.is_cut = False
    victim.driver.connection.reconnect()
    await seconds_until(lambda: all(one.others()[address].is_online for one in others))


def _has_sent_more(counts: dict[str, int], before: int) -> bool:
    return counts["packets_sent"] > before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speed", type=float, default=20, help="shortens all waits so many times")
    arguments = parser.parse_args()
    print("| Measure | Result |\n|---|---|")
    with Processes() as processes:
        folder, names = processes.folder(), [f"member{number}" for number in range(MEMBERS)]
        url = wait_for(partial(printed, start(processes, "broker", "--port", 0), BROKER_URL))
        club, register = NetworkFolder(folder / "club"), Register([url], hosted=True)
        register.invite(names)
        club.write(register)
        accesses = {name: read_invitation(club.invitation(name)) for name in names}
        run(measure(accesses, folder, arguments.speed))


if __name__ == "__main__":
    main()
