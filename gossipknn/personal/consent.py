"""What a person is asked to agree to, and which state holds their answer and private marks."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gossipknn.core.addresses import DEFAULT_NETWORK
from gossipknn.data.titles import natural_title
from gossipknn.errors import InputError
from gossipknn.node.absence import KEEP_DAYS
from gossipknn.personal.collection import Collection
from gossipknn.personal.export import last_export
from gossipknn.personal.membership import host_for, membership_in
from gossipknn.personal.state import State, opened_state, state_path, state_paths
from gossipknn.transport.access import Access

_MOST_NAMED = 20  # Of the members, and of the private films.


def has_agreed(state: State, access: Access) -> bool:
    """A yes lasts until the person leaves, and counts for one network."""
    last = membership_in(state, access)
    return last is not None and not last.has_left


def disclosure(
    name: str, access: Access, collection: Collection, members: Iterable[str] | None = None
) -> dict[str, str]:
    """What is shared and with whom, by heading. `members` are the invitation's unless given."""
    endpoints = access.endpoints
    servers = " and ".join(sorted({endpoint.hostname for endpoint in endpoints}))
    club = "the club" if access.network == DEFAULT_NETWORK else f"the club “{access.network}”"
    audience = f"Everyone in {club} that meets at {servers}"
    if access.keys:
        roster = access.keys.roster_in(access.keys.roster)
        others = set(members or (roster.members if roster else ())) - {access.name}
        audience += f": {_listed(others, ', ')}, " if others else ": "
        audience += "its organizer, and whoever is invited later. Your ratings travel sealed."
    else:
        audience += ", and whoever runs that server."
        if not (access.username or all(endpoint.username for endpoint in endpoints)):
            audience += " It needs no login, so anyone who can reach it can join."
        if not all(endpoint.uses_tls for endpoint in endpoints):
            audience += " The line to it is not encrypted."
    private = [natural_title(note.film.title) for note in collection.private.values()]
    count = len(collection.shared_profile)
    stars = f", your stars for {count:,} film{'s' * (count != 1)}," if count else ""
    return {
        "What": f"The name “{name}”{stars} and what you rate from now on."
        " No dates, reviews or lists.",
        "With whom": audience,
        "For how long": f"The server and the others keep a copy until {KEEP_DAYS} days after you"
        " were last online, or until you leave.",
        "Kept private": _listed(private, "; ") or "No film so far.",
    }


def state_path_for(name: str, access: Access, folder: Path | None) -> Path:
    """A slip of the shift key must not start afresh, without the person's private marks."""
    path, others = state_path(host_for(name, access), folder), state_paths(folder)
    spellings = (name.lower(), name.title(), name.upper(), name.strip())
    alike = {state_path(one, folder).stem.lower() for one in (path.stem, *spellings)}
    if path not in others and (twins := [one for one in others if one.stem.lower() in alike]):
        raise InputError(
            f"this machine has a node with nearly that name, in {twins[0]}: spell --name as you did"
            " then or, for another person, pass another --data folder"
        )
    return path


def inherit_marks(state: State, export: Path) -> None:
    """What is private in an export stays so when a node of another name first reads it."""
    for path in state_paths(state.path.parent):
        if state.naming is None and path != state.path:
            with suppress(InputError), opened_state(path) as other:
                source, marks = last_export(other), Collection(other).private
                if marks and source and source.resolve() == export.resolve():
                    with state.transaction():
                        state.notes.update(marks)
                        state.naming = other.naming


def _listed(names: Iterable[str], separator: str) -> str:
    ordered = sorted(names, key=str.casefold)
    more = [f"{len(ordered) - _MOST_NAMED:,} more"] * (len(ordered) > _MOST_NAMED)
    return separator.join(ordered[:_MOST_NAMED] + more)
