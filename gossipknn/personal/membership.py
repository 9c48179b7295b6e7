"""Joining a network, knowing what that shares and with whom, and leaving it."""

import asyncio
import logging
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from gossipknn.core.addresses import EVERYONE, host_name_for
from gossipknn.core.settings import Settings
from gossipknn.errors import InputError, NetworkError
from gossipknn.node.joining import adopted, settings_of_network
from gossipknn.personal.archive import KEEP_DAYS
from gossipknn.personal.collection import Collection
from gossipknn.personal.state import Membership, State, claim, opened_state, state_path, state_paths
from gossipknn.transport.access import Access
from gossipknn.transport.calling import Caller
from gossipknn.transport.connection import Connection, Packet
from gossipknn.transport.questions import Forget

log = logging.getLogger(__name__)

NODE_STOP_WAIT_S = 30.0
ECHO_WAIT_S = 10.0
_NO_CATALOG = Settings().naming


def host_for(name: str, access: Access) -> str:
    return access.name or host_name_for(name)


def audience_of(access: Access) -> str:
    brokers = ", ".join(sorted(map(str, access.endpoints)))
    return f"the network {access.network!r} at {brokers}"


def membership_in(state: State, access: Access) -> Membership | None:
    """None unless this is the network that the person last agreed to share with."""
    last = state.membership
    return last if last and audience_of(last.access) == audience_of(access) else None


async def settings_for(
    state: State, access: Access, naming: str, chosen: Mapping[str, object]
) -> Settings:
    """As the network's are or, if no one is there or it is out of reach, as they last were."""
    Settings().changed(chosen)  # A slip is reported before an absent broker.
    last = membership_in(state, access)
    try:
        theirs = await settings_of_network(access)
    except NetworkError as error:
        if last is None:
            raise
        log.warning("starting offline, and trying on: %s", error)
        theirs = {}
    ours = {"naming": naming, **chosen}
    if not theirs and last and not last.has_left:
        # Someone must be the first when a club takes up another catalog.
        theirs = last.settings if naming == _NO_CATALOG else {**last.settings, **ours}
    if not theirs and naming == _NO_CATALOG:
        log.warning("no one is online to ask: if your club uses a --catalog, restart with it")
    expected = {**ours, **theirs, **access.settings}
    _check_catalog(expected["naming"], ours["naming"])
    return adopted(access, theirs, ours)


def disclosure(name: str, access: Access, collection: Collection) -> list[str]:
    """What is shared and with whom, a sentence to a line."""
    endpoints, private = access.endpoints, collection.state.private.rows
    has_login = access.username or all(endpoint.username for endpoint in endpoints)
    is_encrypted = all(endpoint.uses_tls for endpoint in endpoints)
    return [
        f"What: the name {name!r}, and {len(collection.shared_profile):,} films with your stars."
        " No dates, reviews or links.",
        f"With whom: everyone on {audience_of(access)}, and whoever runs that broker."
        + ("" if has_login else " It needs no login, so anyone who can reach it can join.")
        + ("" if is_encrypted else " The line to it is not encrypted."),
        f"For how long: others' nodes keep a copy until {KEEP_DAYS} days after they last saw you."
        " `gossipknn leave` erases it at once from those that are online.",
        "Kept private: "
        + (
            "; ".join(sorted(film.title for film in private.values()))
            or "nothing. To hold a film back, start with --private TITLE."
        ),
    ]


def check_name(state: State, name: str) -> None:
    """Others would keep the profile under the old name too, where `leave` could not reach it."""
    last = state.membership
    if last and not last.has_left and last.name != name:
        raise InputError(
            f"this node shares as {last.name!r}: pass that as --name or, to change it, run"
            " `gossipknn leave` first"
        )


def join(state: State, name: str, access: Access, settings: Settings) -> None:
    """Note that the person has agreed. Another network's profiles do not come along."""
    with state.transaction():
        if membership_in(state, access) is None:
            state.archive.replace({})
        state.membership = Membership(name, access, settings.record())


def member_path(name: str | None, folder: Path | None) -> Path:
    """The state of the node with that name or, if none is given, of the only one."""
    paths = state_paths(folder)
    fitting = [path for path in paths if name is None or path == state_path(name, folder)]
    if len(fitting) == 1:
        return fitting[0]
    if paths:
        names = ", ".join(path.stem for path in paths)
        raise InputError(f"say which node is to leave, with --name: this machine has {names}")
    raise InputError("no node has run here: if it ran with --data FOLDER, pass the same")


async def leave(path: Path, access: Access | None = None) -> Access:
    """Stop sharing, and have every host that is online erase the profile. The ratings stay.

    Returns the network that was told: the one last joined, unless `access` gives another.
    """
    with opened_state(path) as state:
        if (last := state.membership) is None:
            raise InputError(f"{path.stem} has never shared anything, so there is nothing to erase")
        state.membership = replace(last, has_left=True)  # A running node sees this, and stops.
    access = access or last.access
    # Only once it has stopped can nothing of its own arrive after the word to forget.
    with claim(path, NODE_STOP_WAIT_S), opened_state(path) as state:
        with state.transaction():
            state.membership = replace(last, has_left=True)  # It may have been starting.
            state.archive.replace({})
        try:
            await _ask_to_be_forgotten(last.name, access)
        except NetworkError as error:
            raise NetworkError(
                f"you share nothing now, but the others have not been told to forget you: {error}."
                " Run `gossipknn leave` again when the broker is up"
            ) from error
    return access


async def _ask_to_be_forgotten(name: str, access: Access) -> None:
    host, returned = host_for(name, access), asyncio.Event()

    def hear(packet: Packet) -> None:
        if packet.sender == host:
            returned.set()

    connection = Connection(access, host, hear)
    caller = Caller(connection)
    await connection.listen([EVERYONE], caller.conversation)
    async with connection:
        caller.tell(EVERYONE, Forget([name]))
        try:  # It has no answer, but our own copy shows that the broker passed it on.
            await asyncio.wait_for(returned.wait(), ECHO_WAIT_S)
        except TimeoutError:
            raise NetworkError("the broker did not pass the message on") from None


def _check_catalog(theirs: object, ours: object) -> None:
    if theirs == ours:
        return
    if theirs == _NO_CATALOG:
        raise InputError(
            "the members who are online use no catalog: leave out --catalog, or have them all"
            " restart with yours"
        )
    cause = "and you gave none" if ours == _NO_CATALOG else "and yours is another"
    raise InputError(
        f"this network matches films through a catalog, {cause}: ask a member which one they use,"
        " and pass the same, such as --catalog ml-latest-small or --catalog FOLDER"
    )
