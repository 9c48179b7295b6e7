"""`gossipknn broker`, `invite` and `revoke`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gossipknn.cli import options
from gossipknn.cli.output import notice, say
from gossipknn.errors import InputError, NetworkError

if TYPE_CHECKING:
    from gossipknn.broker.folder import NetworkFolder
    from gossipknn.broker.register import Register

HOSTED_PUBLISHES_PER_S = 10  # EMQX Serverless.

_FOLDER_HELP = "Where a network's organizer keeps its keys and invitations."
Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help=_FOLDER_HELP)]
AddressOption = Annotated[
    str | None,
    typer.Option(metavar="HOST[:PORT]", help="Where members reach your own broker. It is kept."),
]
K = Annotated[int | None, typer.Option("--k", help="Neighbors, for the invitations.")]
MetricOption = Annotated[
    str | None, typer.Option("--metric", metavar="MEASURE", help="For the invitations.")
]
CatalogOption = Annotated[
    str | None,
    typer.Option(metavar="NAME|FOLDER", help="The club's film catalog. Invitations carry it."),
]


def broker(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="[FOLDER]", help="A network's folder, or just its for-broker."),
    ] = None,
    address: AddressOption = None,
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

    from platformdirs import user_state_path

    from gossipknn.broker.folder import BrokerFolder, NetworkFolder
    from gossipknn.broker.server import embedded_broker, secure_broker
    from gossipknn.transport.access import DEFAULT_PORTS, endpoint_of
    from gossipknn.transport.loop import run, until_interrupted

    settings, names = options.changes_from(changes, k=k, metric=metric), _split(invited or [])
    is_organizing = bool(address or names or settings or catalog)

    async def serve_this_machine(port: int) -> None:
        if is_organizing or listen:
            raise InputError(
                "to serve other machines the broker needs TLS and logins, and a folder to keep"
                " them in: gossipknn broker FOLDER --address HOST --invite NAME"
            )
        retained = user_state_path("gossipknn") / f"retained-{port}.sqlite" if port else None
        async with embedded_broker(port, retained) as url:
            say(f"Listening at {url} until Ctrl-C.")
            await asyncio.Event().wait()

    def organize(folder: NetworkFolder) -> BrokerFolder:
        register = folder.read_or_begin([_url_of(address, port)] if address else [])
        _refuse_if_hosted(folder, register)
        _admit(folder, register, names, settings, catalog)
        if not register.passwords:
            notice(f"There are no members yet: gossipknn invite {folder.path} NAME")
        notice(
            f"{folder.path} holds every member's keys, so whoever controls this machine can read"
            " all ratings and pose as anyone. To use a machine that can read nothing, copy just"
            f" {folder.for_broker.path} to it, and run `gossipknn broker for-broker` there."
        )
        return folder.for_broker

    async def serve_members(path: Path) -> None:
        if port == 0:
            raise InputError("invitations need a port that stays the same: choose a --port")
        folder = BrokerFolder(path)
        if not folder.logins_file.exists():
            folder = organize(NetworkFolder(path))
        elif is_organizing:
            raise InputError(f"{path} is only the broker's part: use the organizer's folder")
        url = folder.read().url
        async with secure_broker(folder, port or endpoint_of(url).port, listen):
            say(f"Listening for members at {url} until Ctrl-C.")
            await asyncio.Event().wait()

    own_port = DEFAULT_PORTS["mqtt"] if port is None else port
    run(until_interrupted(serve_members(path) if path else serve_this_machine(own_port)))


def invite(
    path: Folder,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="With none, all invitations are written afresh."),
    ] = None,
    operator: Annotated[
        bool, typer.Option("--operator", help="They may query every peer, not just their own.")
    ] = False,
    address: AddressOption = None,
    hosted: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL",
            envvar="GOSSIPKNN_HOSTED",
            help="A broker that others run, with any login: mqtts://USER:PASSWORD@HOST or wss://.",
        ),
    ] = None,
    trust: Annotated[
        Path | None, typer.Option(metavar="PEM", help="The hosted broker's authority, if private.")
    ] = None,
    client_certificate: Annotated[
        list[Path] | None,
        typer.Option(metavar="PEM", help="With its key: in one file, or give this option twice."),
    ] = None,
    publishes_per_s: Annotated[
        int | None,
        typer.Option(min=0, max=100_000, help="The hosted broker's limit: 10, or 0 for none."),
    ] = None,
    k: K = None,
    metric: MetricOption = None,
    catalog: CatalogOption = None,
    changes: options.Changes = None,
) -> None:
    """Write an invitation for each new member. A running broker lets them in at once."""
    from gossipknn.broker.folder import NetworkFolder

    if address and hosted:
        raise InputError("--address is for your own broker and --hosted for another's: give one")
    folder, names = NetworkFolder(path), _split(names or [])
    register = folder.read_or_begin(hosted or ([_url_of(address, None)] if address else []))
    if address:
        _refuse_if_hosted(folder, register)
    if (hosted and not register.hosted) or (register.hosted and register.is_unsealed):
        register.publishes_per_s = HOSTED_PUBLISHES_PER_S
    if hosted:
        register.use_hosted(hosted, names or register.passwords)
    if not register.hosted and (trust or client_certificate or publishes_per_s is not None):
        raise InputError("--trust, --client-certificate and --publishes-per-s go with --hosted")
    if publishes_per_s is not None:
        register.publishes_per_s = publishes_per_s or None
    if trust:
        register.trusted = _pem_in([trust])
    if client_certificate:
        register.client_certificate = _pem_in(client_certificate)
    settings = options.changes_from(changes, k=k, metric=metric)
    operators = names if operator else []
    _admit(folder, register, names or [*register.passwords], settings, catalog, operators)
    if hosted and (rate := register.publishes_per_s):
        notice(
            f"Each node will send at most {rate} messages a second, as free plans ask. For a large"
            " network on a broker with no such limit, add --publishes-per-s 0."
        )
    _remind_of_logins(folder, register)


def revoke(
    path: Folder,
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Members' names.")],
) -> None:
    """End memberships. The others change keys, and erase what they hold of those members."""
    from gossipknn.broker.folder import NetworkFolder
    from gossipknn.transport.loop import run

    folder, names = NetworkFolder(path), _split(names)
    register = folder.read()
    register.revoke(names)
    _admit(folder, register, [], {}, None)
    try:
        run(folder.announce())
    except NetworkError as error:
        untold = f"the other members have not been told: {error}"
        if register.hosted:
            raise NetworkError(f"{untold}. Run this again when the broker is up") from None
        notice(f"So far {untold}. They will be when it runs with {folder.for_broker.path}.")
    say(f"Revoked {', '.join(names)}.")
    if register.hosted:
        notice("They read nothing new. To keep them off the broker too, end their login there.")


def _admit(
    folder: "NetworkFolder",
    register: "Register",
    names: list[str],
    settings: Mapping[str, object],
    catalog: str | None,
    operators: Iterable[str] = (),
) -> None:
    """Make these changes, write the folder, and say which invitations to send."""
    is_upgrade, films = register.is_unsealed, None
    register.agree_on(settings)
    register.invite(names)
    register.invite(operators, as_operators=True)
    if catalog is not None:
        from gossipknn.data.titles import item_naming
        from gossipknn.personal.catalog import pack, unpack

        films, register.catalog = pack(catalog), Path(catalog).resolve().name
        register.agree_on({"naming": item_naming(unpack(films)[0])})
    folder.write(register, films)
    if is_upgrade:
        notice("This network is now sealed, and every member needs their new invitation.")
    for name in register.passwords if is_upgrade else names:
        say(f"Send {folder.invitation(name)} to {name} alone: it holds their keys.")


def _split(names: list[str]) -> list[str]:
    return [name.strip() for text in names for name in text.split(",") if name.strip()]


def _pem_in(paths: list[Path]) -> str:
    from gossipknn.data.files import small_text_in

    return "\n".join(small_text_in(path.expanduser()) for path in paths)


def _url_of(address: str, port: int | None) -> str:
    from gossipknn.transport.access import endpoint_of

    if "://" not in address:
        is_bare_ipv6 = address.count(":") > 1 and "[" not in address
        address = f"mqtts://[{address}]" if is_bare_ipv6 else f"mqtts://{address}"
    endpoint = endpoint_of(address)
    if endpoint.scheme != "mqtts" or endpoint.hostname in ("0.0.0.0", "::"):
        raise InputError("--address is the name or IP address that members reach the broker by")
    has_port = address.rstrip("/").endswith(f":{endpoint.port}")
    return str(
        endpoint._replace(port=endpoint.port if has_port else port or endpoint.port, path="")
    )


def _refuse_if_hosted(folder: "NetworkFolder", register: "Register") -> None:
    if register.hosted:
        raise InputError(
            f"the network in {folder.path} uses a hosted broker: see `invite --hosted`"
        )


def _remind_of_logins(folder: "NetworkFolder", register: "Register") -> None:
    if not register.hosted:
        notice(f"If the broker runs on another machine, copy {folder.for_broker.path} there.")
    elif not (register.next_login or register.client_certificate):
        notice(
            f"If the broker at {register.urls[0]} asks for logins, give it those in"
            f" {folder.mosquitto_passwords} or {folder.nats_authorization}. If its provider gave"
            " you one, put that in the URL: --hosted mqtts://USER:PASSWORD@HOST"
        )
