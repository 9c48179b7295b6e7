"""A launch from start to end, measured from outside against the exact graph."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import numpy as np

from gossipknn.core.addresses import address_of
from gossipknn.core.host.warming import load_kernels_for_mail
from gossipknn.core.settings import Settings
from gossipknn.data.dataset import Dataset
from gossipknn.errors import InputError
from gossipknn.graph.graph import Graph
from gossipknn.node.joining import RIVAL_WAIT_S
from gossipknn.node.launching.broker_process import BrokerProcess
from gossipknn.node.launching.fleet import Fleet
from gossipknn.node.launching.host_process import Job
from gossipknn.node.launching.processes import prepare_for_hosts
from gossipknn.node.pacing import SETTLED_ROUND_S
from gossipknn.simulation.measuring import Costs, Referee, Round, Snapshot, is_over, snapshot_of
from gossipknn.simulation.run import NO_FAULTS
from gossipknn.simulation.scenario import Fault, Scenario
from gossipknn.transport.access import Access
from gossipknn.transport.client import Client

MAX_PROCESSES = 1_000
PROCESS_FAULTS = (Fault.CRASH, Fault.LEAVE, Fault.RESTART, Fault.FREEZE, Fault.OUTAGE)


class Launch:
    """A round of the launch ends when the slowest host has finished as many."""

    def __init__(
        self,
        dataset: Dataset,
        jobs: list[Job],
        scenario: Scenario,
        broker: BrokerProcess | None,
    ) -> None:
        self.ratings, self.settings, self.access = dataset.ratings, jobs[0].settings, jobs[0].access
        self.fleet = Fleet(jobs, jobs[0].seed)
        self.referee = Referee(self.settings)
        self.rounds: list[Round] = []
        self._scenario, self._broker, self._costs = scenario, broker, Costs()

    async def settle(self, on_round: Callable[[Round], object] = lambda _: None) -> None:
        """Go on for as long as the scenario says, or else until the peers have settled."""
        while not is_over(self.rounds, self._scenario):
            on_round(await self.step())

    async def step(self) -> Round:
        round = len(self.rounds) + 1
        await self.fleet.strike(self._scenario, round)
        is_outage = bool(self._scenario.share(Fault.OUTAGE, round))
        if self._broker and self._broker.is_up == is_outage:
            await (self._broker.kill() if is_outage else self._broker.start())
        if is_outage or not await self.fleet.reach(round):
            await asyncio.sleep(SETTLED_ROUND_S)
            self.fleet.sit_out(round)
        self.rounds.append(self._observe(round))
        return self.rounds[-1]

    async def serve(self) -> None:
        """Stop measuring, and wait until cancelled or until a host fails."""
        self.fleet.hush()
        while True:
            await self.fleet.next_news()

    def prepare_referee(self) -> None:
        snapshot, alive = self._snapshot()
        self.referee.recall(snapshot, self.ratings, np.ones_like(alive))

    @property
    def graph(self) -> Graph:
        return self._snapshot()[0].graph(self.ratings, self.settings)

    def _snapshot(self) -> tuple[Snapshot, np.typing.NDArray[np.bool_]]:
        users, members = self.ratings.users, self.fleet.members
        rows = {
            address_of(member.job.name, users[row]): row
            for first, member in enumerate(members)
            for row in (range(first, len(users), len(members)) if member.child else ())
        }
        alive = np.zeros(len(users), np.bool_)
        alive[list(rows.values())] = True
        lists = (member.report.lists for member in self.fleet.living if member.report)
        return snapshot_of(lists, rows, len(users), self.settings.k), alive

    def _observe(self, round: int) -> Round:
        (snapshot, alive), totals = self._snapshot(), self.fleet.totals
        statuses = [member.report.status for member in self.fleet.living if member.report]
        living = int(alive.sum())
        return Round(
            round=round,
            recall=self.referee.recall(snapshot, self.ratings, alive),
            alive=living,
            dead_neighbors=snapshot.dead_share,
            settled=sum(status.settled for status in statuses) / living if living else 1.0,
            seconds=self.fleet.seconds,
            **self._costs.after_round({**totals, "bytes": totals["bytes_sent"]}, living),
        )


@asynccontextmanager
async def launch(
    dataset: Dataset,
    settings: Settings,
    *,
    processes: int,
    access: Access | None = None,
    port: int = 0,
    seed: int = 0,
    scenario: Scenario = NO_FAULTS,
) -> AsyncIterator[Launch]:
    """Start the hosts, and a broker on `port` unless `access` names one. All end on leaving."""
    _check(processes, scenario, access)
    prepare_for_hosts()
    async with AsyncExitStack() as stack:
        broker = None
        if access:
            async with Client(access):  # Hosts would wait for ever for a broker that is not there.
                pass
        else:
            broker = await stack.enter_async_context(BrokerProcess(port))
            access = Access((broker.url,))
        jobs = _jobs(
            dataset, settings, processes, access, seed, scenario, has_own_broker=bool(broker)
        )
        launched = Launch(dataset, jobs, scenario, broker)
        # On a shared broker others may hold our peers, and deserve to be told.
        stack.push_async_callback(launched.fleet.end, say_goodbye=broker is None)
        load_kernels_for_mail()  # On a first run, that shares the compiling with the hosts.
        # The exact graph comes first, so that building it takes no time from the gossip.
        launched.prepare_referee()
        await launched.fleet.start()
        yield launched


def _jobs(
    dataset: Dataset,
    settings: Settings,
    processes: int,
    access: Access,
    seed: int,
    scenario: Scenario,
    *,
    has_own_broker: bool,
) -> list[Job]:
    ratings, launch_id = dataset.ratings, secrets.token_hex(2)
    users = len(ratings.users)
    count = min(processes, users)
    return [
        Job(
            f"{launch_id}-{first}",
            ratings.take(range(first, users, count)).without_unrated_items(),
            dataset.catalog or None,
            access,
            settings,
            seed,
            # Under faults a fast host must not stop before the slowest has met them all.
            None if scenario.events else scenario.rounds,
            # A new broker has no earlier hosts, unless one of these is to come back to it.
            0 if has_own_broker and not scenario.events else RIVAL_WAIT_S,
        )
        for first in range(count)
    ]


def _check(processes: int, scenario: Scenario, access: Access | None) -> None:
    if not 1 <= processes <= MAX_PROCESSES:
        raise InputError(f"processes is {processes}: it must be from 1 to {MAX_PROCESSES:,}")
    faults = {event.fault for event in scenario.events}
    names_peers = scenario.availability or any(event.peers for event in scenario.events)
    if scenario.absent or names_peers or not faults <= set(PROCESS_FAULTS):
        raise InputError(
            f"real processes can only meet {', '.join(PROCESS_FAULTS)}, by share and not by name:"
            " simulate this scenario"
        )
    if access and Fault.OUTAGE in faults:
        raise InputError(
            "only the embedded broker can be stopped for an outage: leave out --broker"
        )
    if access and access.name:
        raise InputError(f"this login is for the one host {access.name!r}: use `gossipknn node`")
