"""Which hosts a network has, and asking them things that must not go unanswered."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

from gossipknn.core.addresses import is_host_name
from gossipknn.core.settings import SHARED_SETTINGS, Settings
from gossipknn.errors import InputError, NetworkError
from gossipknn.transport import questions
from gossipknn.transport.calling import Answer
from gossipknn.transport.client import ANSWER_WAIT_S, LOCATE_WAIT_S, Client
from gossipknn.transport.questions import HostStatus, Question

Result = TypeVar("Result")

LULL_S = 1.0  # After the last answer. A busy host must not be left out of a graph or a sum.
SLOW_WAIT_S = 20.0  # For a host that has told others that it is behind.
WORK_WAIT_S = 60.0  # A host may have a long round to finish first, or a kernel to compile.


async def hosts_of(client: Client) -> list[HostStatus]:
    if found := await _statuses(client):
        return [found[host] for host in sorted(found)]
    raise NetworkError(
        f"no host of the network {client.access.network!r} answers: start one with"
        " `gossipknn node`, or check --broker and --network"
    )


def shared_settings(hosts: list[HostStatus]) -> Settings:
    """With the largest k. Similarities from hosts that differ otherwise must not be mixed."""
    for name in SHARED_SETTINGS:
        if other := next(
            (h for h in hosts if h.settings.get(name) != hosts[0].settings.get(name)), None
        ):
            raise InputError(f"{hosts[0].host} and {other.host} differ in their {name}: stop one")
    return max(map(settings_of, hosts), key=lambda settings: settings.k)


def settings_of(host: HostStatus) -> Settings:
    return Settings().changed({name: host.settings.get(name) for name in ("k", "metric")})


async def latecomers(
    client: Client, names: Iterable[str], wait_s: float = ANSWER_WAIT_S
) -> list[HostStatus]:
    """Those of these hosts that answer when they are asked by name and given longer."""
    calls = (client.caller.call(name, questions.Status(), HostStatus, wait_s) for name in names)
    return [status for status in await asyncio.gather(*calls) if status]


async def demand(client: Client, host: str, question: Question, kind: type[Answer]) -> Answer:
    """The host's answer. It is waited for while the host shows that it is alive."""
    asking = asyncio.create_task(client.caller.call(host, question, kind, WORK_WAIT_S))
    try:
        while not (await asyncio.wait([asking], timeout=ANSWER_WAIT_S))[0]:
            if not await latecomers(client, [host]) and host not in await _statuses(client):
                break
        if asking.done() and (answer := asking.result()) is not None:
            return answer
    except InputError as refusal:
        raise InputError(f"{host} refused: {refusal}") from None
    finally:
        asking.cancel()
    raise NetworkError(f"{host} has stopped answering")


async def all_of(jobs: Iterable[Awaitable[Result]]) -> list[Result]:
    """Like `gather`, but the first failure ends the other jobs."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def _statuses(client: Client) -> dict[str, HostStatus]:
    found = await client.caller.gather(questions.Status(), HostStatus, LOCATE_WAIT_S, LULL_S)
    slow = {name for host in found.values() for name in host.slow_hosts if is_host_name(name)}
    late = await latecomers(client, slow - found.keys(), SLOW_WAIT_S)
    return found | {status.host: status for status in late}
