"""Joining a network, and leaving it."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gossipknn.core.addresses import EVERYONE, host_name_for
from gossipknn.core.settings import Settings
from gossipknn.errors import InputError, NetworkError
from gossipknn.node.absence import KEEP_DAYS, KEEP_S, Roll, is_note_kept, packed
from gossipknn.node.joining import adopted, settings_of_network
from gossipknn.personal.state import (
    AlreadyRunning,
    Membership,
    State,
    claim,
    opened_state,
    state_path,
    state_paths,
)
from gossipknn.transport.access import Access
from gossipknn.transport.calling import Caller
from gossipknn.transport.connection import Connection
from gossipknn.transport.questions import Forget

log = logging.getLogger(__name__)

NODE_STOP_WAIT_S = 30.0
_NO_CATALOG = Settings().naming


class Farewell(NamedTuple):
    """What leaving achieved. As text, it tells the person."""

    access: Access
    is_kept: bool  # Whether the broker holds the word for those who are absent.
    was_revoked: bool = False

    def __str__(self) -> str:
        if self.was_revoked:
            return (
                "You share nothing now. Your membership had ended already, and each node erases"
                " your ratings when it hears of that."
            )
        start = f"You share nothing now with {audience_of(self.access)}."
        if self.is_kept:
            return (
                f"{start} The broker has a request to erase your ratings in place of its copy."
                " Members' nodes obey it now, or when they are next online. Any copy that it does"
                f" not reach expires within {KEEP_DAYS} days."
            )
        return (
            f"{start} Those online have been asked to erase your ratings, but the broker did not"
            f" keep that request for the others. Their copies expire within {KEEP_DAYS} days:"
            " leave again later to reach them sooner."
        )


def host_for(name: str, access: Access) -> str:
    return access.name or host_name_for(name)


def audience_of(access: Access) -> str:
    brokers = ", ".join(sorted(map(str, access.endpoints)))
    return f"the network {access.network!r} at {brokers}"


def membership_in(state: State, access: Access) -> Membership | None:
    """None unless this is the network that the person last agreed to share with."""
    if (last := state.membership) is None:
        return None
    if last.access.keys and access.keys:  # A club may move to another broker.
        return last if last.access.keys.authority == access.keys.authority else None
    return last if audience_of(last.access) == audience_of(access) else None


async def settings_for(
    state: State, access: Access, naming: str, chosen: Mapping[str, object]
) -> Settings:
    """As the network's are or, if no one is there or it is out of reach, as they last were."""
    Settings().changed(chosen)  # A slip is reported before an absent broker.
    last = membership_in(state, access)
    try:
        theirs = await settings_of_network(access)
    except NetworkError as error:
        if last is None and "naming" not in access.settings:  # An invitation says enough.
            raise
        log.warning("starting offline, and trying on: %s", error)
        theirs = {}
    ours = {"naming": naming, **chosen}
    if not theirs and last and not last.has_left:
        # Someone must be the first when a club takes up another catalog.
        theirs = last.settings if naming == _NO_CATALOG else {**last.settings, **ours}
    if not theirs and naming == _NO_CATALOG and "naming" not in access.settings:
        log.warning("no one is online to ask: if your club uses a --catalog, restart with it")
    expected = {**ours, **theirs, **access.settings}
    _check_catalog(expected["naming"], ours["naming"])
    return adopted(access, theirs, ours)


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
            state.noted.replace({})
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


async def leave(path: Path, access: Access | None = None) -> Farewell:
    """Stop the node that has this state, if it is running, and `withdraw`."""
    with opened_state(path) as state:
        _mark_as_left(state)  # A running node sees this, and stops.
    # Only once it has stopped can nothing of its own arrive after the word to forget.
    try:
        with claim(path, NODE_STOP_WAIT_S), opened_state(path) as state:
            return await withdraw(state, access)
    except AlreadyRunning:
        raise InputError(
            "your node is still busy, and will stop as soon as it can. The others have not been"
            " told to forget you: leave again in a minute"
        ) from None


async def withdraw(state: State, access: Access | None = None) -> Farewell:
    """Stop sharing, and have every host erase the profile. The person's ratings stay.

    It tells the network that was last joined, unless `access` gives another.
    """
    last = _mark_as_left(state)
    with suppress(OSError), state.transaction():  # The others must be told even so.
        state.archive.replace({})
    try:
        return await _ask_to_be_forgotten(last.name, access or last.access)
    except (InputError, NetworkError) as error:
        raise NetworkError(
            f"you share nothing now, but the others have not been told to forget you: {error}."
            " Leave again once that is mended"
        ) from error


def _mark_as_left(state: State) -> Membership:
    if (last := state.membership) is None:
        raise InputError(f"{state.path.stem} has never shared anything, so has nothing to erase")
    if not last.has_left:
        try:
            state.membership = replace(last, has_left=True)
        except OSError as error:  # To tell the others would be a lie: a restart would share again.
            raise OSError(f"you have not left: {error}. Free some space, and try again") from error
    return last


async def _ask_to_be_forgotten(name: str, access: Access) -> Farewell:
    host = host_for(name, access)
    connection = Connection(access, host, lambda _: None)
    caller = Caller(connection)
    await connection.listen([host], caller.conversation)
    connection.notes.leave(packed(Roll.of([])), KEEP_S)
    try:
        async with connection:
            caller.tell(EVERYONE, Forget([name]))  # Hosts of tables read no notes.
            await connection.flush()
            is_kept = await is_note_kept(connection)
            if not (await connection.caught_up() or is_kept):
                raise NetworkError("the broker did not pass the message on")
    except NetworkError:
        if not connection.is_revoked:
            raise
        return Farewell(access, is_kept=False, was_revoked=True)
    return Farewell(access, is_kept)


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
