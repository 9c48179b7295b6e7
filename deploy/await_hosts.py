"""Runs on a machine: ends when the hosts of these invitations have joined and settled."""

import asyncio
import sys
import time

from gossipknn.errors import NetworkError
from gossipknn.transport.client import ANSWER_WAIT_S, Client
from gossipknn.transport.invitation import read_invitation
from gossipknn.transport.loop import run
from gossipknn.transport.questions import HostStatus, Status

# A large host takes minutes to read its shard, and longer to settle.
LONGEST_SILENCE_S, LONGEST_SEARCH_S = 300, 3_600
POLL_S = 0.3


async def await_host(invitation: str, settled_share: float) -> None:
    access = read_invitation(invitation)
    name, started = str(access.name), time.monotonic()
    heard_at, problem = started, "it does not answer"
    while time.monotonic() < min(heard_at + LONGEST_SILENCE_S, started + LONGEST_SEARCH_S):
        try:
            async with Client(access) as client:
                status = await client.caller.call(name, Status(), HostStatus, ANSWER_WAIT_S / 3)
        except NetworkError as error:
            status, problem = None, str(error)
        if status:
            if status.round and status.settled >= settled_share * status.peers:
                return
            heard_at, problem = time.monotonic(), f"{status.settled} of {status.peers} have settled"
        await asyncio.sleep(POLL_S)
    sys.exit(f"{name} is not ready: {problem}. See its log, and deploy again.")


if __name__ == "__main__":
    for path in sys.argv[2:]:
        run(await_host(path, float(sys.argv[1])))
