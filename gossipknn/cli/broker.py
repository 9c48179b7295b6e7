"""`gossipknn broker`, `invite` and `revoke`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gossipknn.cli import options
from gossipknn.cli.output import notice, say
from gossipknn.errors import InputError

if TYPE_CHECKING:
    from gossipknn.broker.roster import NetworkFolder, Roster

_FOLDER_HELP = "Where a secure network keeps its certificates, logins and invitations."
Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help=_FOLDER_HELP)]
Names = Annotated[list[str], typer.Argument(metavar="NAME...", help="Members' names.")]
K = Annotated[int | None, typer.Option("--k", help="Neighbors, for the invitations.")]
MetricOption = Annotated[
    str | None, typer.Option("--metric", metavar="MEASURE", help="For the invitations.")
]
CatalogOption = Annotated[
    str | None,
    typer.Option(metavar="FOLDER", help="The film catalog that every member's node must use."),
]


def broker(
    path: Annotated[Path | None, typer.Argument(metavar="[FOLDER]", help=_FOLDER_HELP)] = None,
    address: Annotated[
        str | None,
        typer.Option(metavar="HOST[:PORT]", help="Where members reach this machine. It is kept."),
    ] = None,
    invited: Annotated[
        list[str] | None,
        typer.Option("--invite", metavar="NAME,...", help="Write an invitation for each."),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="1883, or with a folder its address's port, or 8883."),
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="IP", help="With a folder, only this interface.")
    ] = None,
    k: K = None,
    metric: MetricOption = None,
    catalog: CatalogOption = None,
    changes: options.Changes = None,
) -> None:
    """Run the embedded broker: for this machine only, or with a FOLDER for invited members."""
    import asyncio

    from gossipknn.broker.roster import NetworkFolder
    from gossipknn.broker.server import embedded_broker, secure_broker
    from gossipknn.transport.access import DEFAULT_PORTS, endpoint_of
    from gossipknn.transport.loop import run, until_interrupted

    settings = options.changes_from(changes, k=k, metric=metric, naming=_naming_of(catalog))
    names = _split(invited or [])

    async def serve_this_machine() -> None:
        if address or names or listen or settings:
            raise InputError(
                "to serve other machines the broker needs TLS and logins, and a folder to keep"
                " them in: gossipknn broker FOLDER --address HOST --invite NAME"
            )
        async with embedded_broker(DEFAULT_PORTS["mqtt"] if port is None else port) as url:
            say(f"Listening at {url} until Ctrl-C.")
            await asyncio.Event().wait()

    async def serve_members(folder: NetworkFolder) -> None:
        if port == 0:
            raise InputError("invitations need a port that stays the same: choose a --port")
        roster = folder.read_or_begin([_url_of(address, port)] if address else [])
        if roster.hosted:
            raise InputError(f"the network in {folder.path} uses the broker at {roster.urls[0]}")
        roster.agree_on(settings)
        roster.invite(names)
        folder.write(roster)
        async with secure_broker(folder, port or endpoint_of(roster.urls[0]).port, listen):
            _list_invitations(folder, names)
            say(f"Listening for members at {roster.urls[0]} until Ctrl-C.")
            if not roster.passwords:
                notice(f"There are none yet: gossipknn invite {folder.path} NAME")
            await asyncio.Event().wait()

    run(until_interrupted(serve_members(NetworkFolder(path)) if path else serve_this_machine()))


def invite(
    path: Folder,
    names: Names,
    operator: Annotated[
        bool, typer.Option("--operator", help="They may query every peer, not just their own.")
    ] = False,
    hosted: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="For a broker that others run: mqtts:// or wss://."),
    ] = None,
    k: K = None,
    metric: MetricOption = None,
    catalog: CatalogOption = None,
    changes: options.Changes = None,
) -> None:
    """Write an invitation for each new member. A running broker lets them in at once."""
    from gossipknn.broker.roster import NetworkFolder

    folder, names = NetworkFolder(path), _split(names)
    roster = folder.read_or_begin(hosted or [])
    roster.hosted |= bool(hosted)
    roster.agree_on(options.changes_from(changes, k=k, metric=metric, naming=_naming_of(catalog)))
    roster.invite(names, as_operators=operator)
    folder.write(roster)
    _list_invitations(folder, names)
    if operator and roster.passwords.keys() - names:
        notice("Other members' nodes answer an operator only once they have their new invitations.")
    _remind_of_hosted_broker(folder, roster)


def revoke(path: Folder, names: Names) -> None:
    """End members' logins. A running broker cuts them off at once."""
    from gossipknn.broker.roster import NetworkFolder

    folder, names = NetworkFolder(path), _split(names)
    roster = folder.read()
    roster.revoke(names)
    folder.write(roster)
    say(f"Revoked {', '.join(names)}.")
    _remind_of_hosted_broker(folder, roster)


def _naming_of(catalog: str | None) -> str | None:
    if catalog is None:
        return None
    from gossipknn.data.personal import load_catalog
    from gossipknn.data.titles import item_naming

    return item_naming(load_catalog(catalog)[0])


def _split(names: list[str]) -> list[str]:
    return [name.strip() for text in names for name in text.split(",") if name.strip()]


def _url_of(address: str, port: int | None) -> str:
    from gossipknn.transport.access import endpoint_of

    if "://" not in address:
        is_bare_ipv6 = address.count(":") > 1 and "[" not in address
        address = f"mqtts://[{address}]" if is_bare_ipv6 else f"mqtts://{address}"
    endpoint = endpoint_of(address)
    if endpoint.scheme != "mqtts" or endpoint.hostname in ("0.0.0.0", "::"):
        raise InputError("--address is the name or IP address that members reach this machine by")
    has_port = address.rstrip("/").endswith(f":{endpoint.port}")
    return str(
        endpoint._replace(port=endpoint.port if has_port else port or endpoint.port, path="")
    )


def _list_invitations(folder: "NetworkFolder", names: list[str]) -> None:
    for name in names:
        say(f"Send {folder.invitation(name)} to {name} alone: it holds a password.")


def _remind_of_hosted_broker(folder: "NetworkFolder", roster: "Roster") -> None:
    if roster.hosted:
        notice(
            f"This takes effect when the broker at {roster.urls[0]} has just the logins in"
            f" {folder.roster_file}, and the access list in {folder.mosquitto_access_list}."
        )
