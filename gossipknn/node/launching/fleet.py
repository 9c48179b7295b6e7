"""The host processes of a launch, the faults that befall them, and their latest reports."""

import asyncio
import math
import random
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

from gossipknn.errors import NetworkError
from gossipknn.node.launching.host_process import Job, Report, run_host
from gossipknn.node.launching.processes import Child
from gossipknn.simulation.scenario import Fault, Scenario


@dataclass(slots=True, eq=False)
class HostProcess:
    job: Job
    child: Child | None = None  # None once it has crashed or left.
    is_frozen: bool = False
    rounds: int = 0  # Of the launch, that it has finished or sat out.
    report: Report | None = None


class Fleet:
    def __init__(self, jobs: list[Job], seed: int) -> None:
        self.members = [HostProcess(job) for job in jobs]
        self.seconds = 0.0  # From the first round's start to the last report that was read.
        self._began = math.inf
        self._random = random.Random(seed)
        self._children: list[Child] = []
        self._totals_of_the_gone: Counter[str] = Counter()
        # Read in order, so that an observer that falls behind still sees each round as it was.
        self._news: asyncio.Queue[tuple[HostProcess, Child, Any]] = asyncio.Queue()

    @property
    def living(self) -> list[HostProcess]:
        return [member for member in self.members if member.child]

    @property
    def totals(self) -> Counter[str]:
        return sum(map(_totals_of, self.living), self._totals_of_the_gone.copy())

    async def start(self) -> None:
        """All begin together, or the first would settle among their own peers."""
        await self._start(self.members)
        self._began = time.time()

    async def end(self, *, say_goodbye: bool) -> None:
        for member in self.members:
            member.child = None
        for child in self._children:
            child.order("leave") if say_goodbye else child.kill()
        for child in self._children:
            await asyncio.to_thread(child.join)

    def hush(self) -> None:
        """No more reports are wanted."""
        for child in self._children:
            child.order("hush")

    async def reach(self, round: int) -> bool:
        """Wait until every running host has finished this round. False if none is running."""
        running = [member for member in self.living if not member.is_frozen]
        while any(member.rounds < round for member in running):
            await self.next_news()
        return bool(running)

    async def next_news(self) -> None:
        member, child, news = await self._news.get()
        if child is not member.child:
            return
        if isinstance(news, Report):
            member.rounds += member.report is not None
            member.report = news
            self.seconds = max(self.seconds, news.sent_at - self._began)
        else:
            raise news or NetworkError(f"the process of {member.job.name} has died")

    def sit_out(self, round: int) -> None:
        for member in self.members:
            member.rounds = max(member.rounds, round)

    async def strike(self, scenario: Scenario, round: int) -> None:
        """Faults befall whole processes, so a share is rounded to a number of those."""
        for event in scenario.events:
            if event.strikes(round) and event.fault in (Fault.CRASH, Fault.LEAVE, Fault.RESTART):
                count = _portion(event.share, len(self.living))
                struck = self._random.sample(self.living, count)
                for member in struck:
                    await self._remove(member, event.fault is Fault.LEAVE)
                    member.rounds = round - 1
                if event.fault is Fault.RESTART:
                    await self._start(struck)
        frozen = _portion(scenario.share(Fault.FREEZE, round), len(self.living))
        for place, member in enumerate(self.living):
            if member.child and member.is_frozen != (place < frozen):
                member.is_frozen, member.rounds = place < frozen, round - 1
                member.child.order("freeze" if member.is_frozen else "thaw")

    async def _start(self, members: list[HostProcess]) -> None:
        first = len(self._children)
        for member in members:
            on_news = partial(self._queue_news, member)
            member.child = Child(run_host, (member.job,), on_news, with_kernels=True)
            self._children.append(member.child)
            await asyncio.to_thread(member.child.start)
        while not all(member.report for member in members):
            await self.next_news()
        for child in self._children[first:]:
            child.order("begin")

    def _queue_news(self, member: HostProcess, child: Child, news: Any) -> None:
        self._news.put_nowait((member, child, news))

    async def _remove(self, member: HostProcess, say_goodbye: bool) -> None:
        self._totals_of_the_gone += _totals_of(member)
        child, member.child, member.report, member.is_frozen = member.child, None, None, False
        if child:
            child.order("leave") if say_goodbye else child.kill()
            await asyncio.to_thread(child.join)


def _portion(share: float, count: int) -> int:
    return max(round(share * count), min(count, 1)) if share else 0


def _totals_of(member: HostProcess) -> Counter[str]:
    return Counter(member.report.status.counts if member.report else {})
