"""One launched host. It is given its own peers' ratings and no others."""

import asyncio
import threading
import time
from dataclasses import dataclass
from typing import NamedTuple

from gossipknn.core.neighborhood import NeighborLists
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.catalog import Catalog
from gossipknn.node.joining import RIVAL_WAIT_S
from gossipknn.node.launching.processes import Parent
from gossipknn.node.node import Node
from gossipknn.transport.access import Access
from gossipknn.transport.questions import HostStatus


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    ratings: Ratings
    catalog: Catalog | None
    access: Access
    settings: Settings
    seed: int
    rounds: int | None
    rival_wait_s: float = RIVAL_WAIT_S


class Report(NamedTuple):
    """What a host tells the launcher on joining and after each round. No peer ever sees it."""

    status: HostStatus
    lists: NeighborLists
    sent_at: float  # By the wall clock, which all processes share.


async def run_host(parent: Parent, job: Job) -> None:
    node = Node(
        job.name,
        job.access,
        job.settings,
        job.catalog,
        seed=job.seed,
        patient=True,
        rival_wait_s=job.rival_wait_s,
    )
    loop, thawed, may_begin = asyncio.get_running_loop(), threading.Event(), asyncio.Event()

    async def report() -> None:
        lists = await node.driver.work(node.host.neighbor_lists)
        await asyncio.to_thread(parent.tell, Report(node.status(), lists, time.time()))

    async def wait_for_the_others() -> None:
        await report()
        await may_begin.wait()

    def obey(order: str) -> None:
        if order == "freeze":  # As a stopped process would, it does not even read its socket.
            thawed.clear()
            loop.call_soon_threadsafe(thawed.wait)
            return
        thawed.set()
        if order == "begin":
            loop.call_soon_threadsafe(may_begin.set)
        elif order == "hush":
            loop.call_soon_threadsafe(node.after_round.remove, report)
        elif order in ("leave", "end"):
            loop.call_soon_threadsafe(lambda: node.stop(say_goodbye=order == "leave"))

    node.before_first_round.append(wait_for_the_others)
    node.after_round.append(report)
    parent.obey(obey)
    await node.put(job.ratings)
    await node.run(job.rounds)
