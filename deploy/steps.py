"""The steps of a deployment. Each looks at a machine, and yields the commands still needed."""

from typing import NamedTuple

from pyinfra.operations import apt, files, server

from deploy import remote
from deploy.plan import (
    AWAIT_HOSTS,
    BROKER_FILES,
    BROKER_PROGRAMS,
    BROKER_SERVICE,
    BROKER_STORE,
    BROKER_USER,
    CACHE,
    HOST_SERVICE,
    HOST_USER,
    OPERATOR,
    PROGRAMS,
    SECRETS,
    SHARDS,
    STATE,
    Plan,
    Release,
    invitation_path,
)
from deploy.release import libraries, wheel
from deploy.remote import Commands, Services
from deploy.services import DIALECT, Service
from gossipknn.core.host.host import SETTLED_SHARE

LAUNCHER = "/usr/local/bin/gossipknn"
MARK = f"{SECRETS}/deployment"  # Says whose machine it is, so that no other takes it over.
_WARM_UP = (
    "import sys, gossipknn.cli.app, gossipknn.node.table.serving;"
    " from gossipknn.node.warming import warm_up; from gossipknn.data.load import load;"
    " warm_up(); load(sys.argv[1])"
)


class Target(NamedTuple):
    """One machine's part of the plan."""

    plan: Plan
    mark: str
    name: str
    user: str  # Who logs in to deploy.
    release: Release
    services: Services

    @property
    def hosts(self) -> dict[str, Service]:
        names = self.plan.inventory.hosts_on(self.name)
        return {name: self.plan.host_service(self.name, name, self.release) for name in names}

    @property
    def has_broker(self) -> bool:
        return self.name in self.plan.inventory.broker_machines

    def as_host_user(self, arguments: str) -> str:
        variables = " ".join(map("=".join, self.release.environment.items()))
        return (
            f"cd / && runuser -u {HOST_USER} -- env {variables} {self.release.python} {arguments}"
        )

    def await_hosts(self, names: list[str]) -> str:
        invitations = " ".join(map(invitation_path, names))
        return self.as_host_user(
            f"{self.release.path}/await_hosts.py {SETTLED_SHARE} {invitations}"
        )


def install(target: Target) -> Commands:
    """Beside the release that is running."""
    release = target.release
    yield from _user(HOST_USER, CACHE)
    for folder in SECRETS, SHARDS:
        yield from files.directory._inner(folder, user="root", mode=755)
    yield from remote.file(MARK, target.mark.encode(), "root")
    if not remote.holds(f"test -d {release.libraries}"):
        draft = f"{release.libraries}.new"
        yield from remote.uploaded(
            libraries(release.platform),
            f"umask 022 && mkdir -p {draft} && tar -xzf $upload --no-same-owner -C {draft}"
            f" && chmod -R a+rX,go-w {draft} && mv {draft} {release.libraries}",
        )
    last_file = f"{release.path}/await_hosts.py"
    if not remote.holds(f"test -f {last_file}"):
        packages = f"{release.path}/lib/python{release.platform.python}/site-packages"
        yield from remote.uploaded(
            wheel(),
            f"umask 022 && python3 -m venv --without-pip {release.path}"
            f" && python3 -m zipfile --extract $upload {packages}"
            f" && echo {release.libraries} >{packages}/libraries.pth",
        )
        yield from remote.file(last_file, AWAIT_HOSTS, "root", 0o644)
    launcher = f'#!/bin/sh\nexec {release.python} -m gossipknn "$@"\n'
    yield from remote.file(LAUNCHER, launcher.encode(), "root", 0o755)


def stop_unwanted(target: Target) -> Commands:
    """Hosts that are no longer listed, and hosts that could not talk with the new ones."""
    wanted = [service.name for service in target.hosts.values()]
    for name in target.services.names():
        if name.startswith(HOST_SERVICE) and (
            name not in wanted
            or target.services.running_with(name, DIALECT) not in ("", target.plan.dialect)
        ):
            yield from target.services.remove(name)
            yield f"rm -f {STATE}/gossipknn/lists/{name.removeprefix(HOST_SERVICE)}.*"


def set_up_broker(target: Target) -> Commands:
    plan, services = target.plan, target.services
    if not target.has_broker:
        yield from _remove_broker(services)
        return
    package = BROKER_PROGRAMS[str(plan.inventory.broker)]
    if not remote.holds(f"command -v {package}"):
        # Or Debian would start a second broker, with no logins.
        yield f"ln -sf /dev/null /etc/systemd/system/{package}.service"
        yield from apt.packages._inner([package], update=True, no_recommends=True)
    yield from _user(BROKER_USER, BROKER_FILES, BROKER_STORE)
    contents = plan.broker_files(target.name, services.supervisor)
    kept = [f"{BROKER_FILES}/{name}" for name in (*contents, plan.broker_logins.name)]
    yield from remote.keep_only(BROKER_FILES, kept)  # Not the logins of another kind of broker.
    for name, content in contents.items():
        yield from remote.file(f"{BROKER_FILES}/{name}", content, BROKER_USER)
    path, logins = f"{BROKER_FILES}/{plan.broker_logins.name}", plan.broker_logins.read_bytes()
    yield from remote.file(path, logins, BROKER_USER, then=services.signal(BROKER_SERVICE, "HUP"))
    program = remote.output_of(f"command -v {package}")
    service = plan.broker_service(target.name, program, services.supervisor)
    if not services.is_current(service):
        yield from services.start(service)


def send_shards(target: Target) -> Commands:
    """A running host takes up its new shard without a restart."""
    plan, logins = target.plan, [*target.hosts]
    if plan.inventory.machine(target.name).operator:
        logins.append(OPERATOR)
    for login in logins:
        invitation, owner = plan.folder.invitation(login), HOST_USER
        if login == OPERATOR:  # Hosts have no need of it.
            owner = target.user
        yield from remote.file(invitation_path(login), invitation.read_bytes(), owner)
    yield from remote.keep_only(SECRETS, [MARK, *map(invitation_path, logins)])
    for name in target.hosts:
        folder, shard = f"{SHARDS}/{name}", plan.shards[name]
        table, incoming = f"{folder}/ratings.parquet", f"{folder}/incoming.parquet"
        yield from files.directory._inner(folder, user=HOST_USER, mode=700)
        read_again = f"touch --no-create {table}"
        yield from remote.file(f"{folder}/movies.csv", plan.titles, HOST_USER, then=read_again)
        if not remote.holds(f"test -f {table}"):
            yield from remote.file(table, shard, HOST_USER)
        elif not remote.has_file(table, shard, HOST_USER):
            # The whole table has been judged already. A shard also shrinks as machines are added.
            yield from remote.file(incoming, shard, HOST_USER)
            apply = target.as_host_user(
                f"-m gossipknn apply {incoming} --to {table} --allow-shrink"
            )
            yield f"{apply} && rm {incoming}"
    yield from remote.keep_only(SHARDS, [f"{SHARDS}/{name}" for name in target.hosts])


def compile_kernels(target: Target) -> Commands:
    """Once for the machine, and before an upgrade stops any host."""
    done = f"{target.release.cache}/compiled"
    if target.hosts and not remote.holds(f"test -f {done}"):
        warm_up = target.as_host_user(f"-c '{_WARM_UP}' {SHARDS}/{min(target.hosts)}")
        yield f"{warm_up} && runuser -u {HOST_USER} -- touch {done}"


def start_hosts(target: Target) -> Commands:
    for service in target.hosts.values():
        if not target.services.running_with(service.name):
            yield from target.services.start(service)


def await_hosts(target: Target) -> Commands:
    """Not those that are out of date, as the upgrade may be what mends them."""
    is_outdated = target.services.is_outdated
    if awaited := [name for name, service in target.hosts.items() if not is_outdated(service)]:
        yield target.await_hosts(awaited)


def upgrade_hosts(target: Target) -> Commands:
    """The next one waits until a restarted host has its lists again."""
    for name, service in target.hosts.items():
        if target.services.is_outdated(service):
            yield from target.services.start(service)
            yield target.await_hosts([name])
    yield from remote.keep_only(PROGRAMS, [target.release.path, target.release.libraries])
    yield from remote.keep_only(CACHE, [target.release.cache, STATE])


def stop_hosts(services: Services) -> Commands:
    for name in services.names():
        if name != BROKER_SERVICE:
            yield from services.remove(name)


def uninstall(services: Services, erase_ratings: bool) -> Commands:
    yield from _remove_broker(services)
    yield from _remove(PROGRAMS, SECRETS, CACHE, LAUNCHER)
    if erase_ratings or not remote.entries_of(SHARDS):
        yield from _remove(SHARDS)
        yield from server.user._inner(HOST_USER, present=False)


def _user(name: str, *folders: str) -> Commands:
    if not remote.holds(f"id {name}"):
        yield f"useradd --system --user-group --home-dir /nonexistent --shell /bin/false {name}"
    for folder in folders:
        yield from files.directory._inner(folder, user=name, mode=700)


def _remove_broker(services: Services) -> Commands:
    if BROKER_SERVICE in services.names():
        yield from services.remove(BROKER_SERVICE)
    yield from _remove(BROKER_FILES, BROKER_STORE)
    yield from server.user._inner(BROKER_USER, present=False)


def _remove(*paths: str) -> Commands:
    for path in paths:
        if remote.holds(f"test -e {path}"):
            yield f"rm -rf {path}"
