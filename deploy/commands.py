"""`up`, `status` and `down`."""

import secrets
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from deploy import remote, steps
from deploy.fleet import Fleet
from deploy.inventory import Inventory, Machine, read_inventory
from deploy.plan import OPERATOR, Plan, Release
from deploy.release import PLATFORM_QUERY, Platform, libraries, wheel
from gossipknn.broker.folder import NetworkFolder
from gossipknn.cli.output import notice, print_table, say
from gossipknn.disk import write_private
from gossipknn.errors import InputError, NetworkError

app = typer.Typer(
    help="Deploy a network across machines, over SSH.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

File = Annotated[Path, typer.Argument(metavar="INVENTORY", help="See deploy/example.toml.")]
EraseRatings = Annotated[
    bool, typer.Option("--erase-ratings", help="Also delete the shards of machines that leave.")
]
AllowShrink = Annotated[
    bool, typer.Option("--allow-shrink", help="Accept a table much smaller than the last.")
]


class Record(msgspec.Struct):
    """Of the last `up`, so that the next can tell which machines have left the inventory."""

    mark: str
    machines: dict[str, Machine]


@app.command()
def up(path: File, allow_shrink: AllowShrink = False, erase_ratings: EraseRatings = False) -> None:
    """Make the machines match the inventory and this checkout: install, upgrade, add, remove."""
    inventory, folder = read_inventory(path), _folder_of(path)
    plan, machines = Plan(inventory, folder, allow_shrink), _machines_of(inventory)
    for text in plan.notices:
        notice(text)
    fleet = Fleet(machines, inventory.ssh_config)
    if fleet.unreachable:
        raise NetworkError(
            f"cannot log in to {', '.join(fleet.unreachable)}: mend that, or take it out of {path}"
        )
    record = _read_record(folder)
    targets, earlier = _targets_of(plan, fleet, record.mark), record.machines.values()
    operators = {machine.ssh for machine in machines.values() if machine.operator}
    ex_operators = [one for one in earlier if one.operator and one.ssh not in operators]
    new_logins = plan.write_folder(renew_operator=bool(ex_operators))
    changed = _remove_unlisted(record, inventory, erase_ratings)
    write_private(_record_file(folder), msgspec.json.encode(Record(record.mark, machines)).decode())
    if new_logins and not inventory.broker_machines:
        raise InputError(
            f"the logins or the access list have changed: give your broker those in {folder.path},"
            " and run this again"
        )

    fleet.run("Installing", steps.install, targets)
    fleet.run("Stopping hosts that are not wanted", steps.stop_unwanted, targets)
    fleet.run("Setting up the broker", steps.set_up_broker, targets, in_turn=True)
    fleet.run("Sending logins and shards", steps.send_shards, targets)
    fleet.run("Compiling kernels", steps.compile_kernels, targets)
    fleet.run("Starting hosts", steps.start_hosts, targets)
    fleet.run("Waiting for them to settle", steps.await_hosts, targets, only_looks=True)
    fleet.run("Upgrading hosts, one at a time", steps.upgrade_hosts, targets, in_turn=True)
    fleet.close()
    say("Deployed." if changed or fleet.changed else "Nothing changed.")
    say(f"To ask the network: gossipknn status --broker {folder.invitation(OPERATOR)}")


@app.command()
def status(path: File) -> None:
    """What runs on each machine, and how the network is doing."""
    inventory, folder = read_inventory(path), _folder_of(path)
    if not folder.register_file.exists():
        raise InputError(f"{path} has not been deployed from here: run `up` first")
    fleet = Fleet(_machines_of(inventory), inventory.ssh_config)

    def states(machine: str) -> dict[str, bool]:
        services = fleet.services[machine]
        return {name: bool(services.running_with(name)) for name in services.names()}

    found = fleet.ask(states)
    fleet.close()
    rows = [(machine, "", "unreachable") for machine in fleet.unreachable] + [
        (machine, name, "running" if is_running else "stopped")
        for machine in found
        for name, is_running in found[machine].items()
    ]
    print_table(["Machine", "Service", "State"], rows)
    say("")
    asking = ["status", "--broker", str(folder.invitation(OPERATOR))]
    failure = subprocess.run([sys.executable, "-m", "gossipknn", *asking]).returncode
    raise typer.Exit(failure or int(any(state != "running" for *_, state in rows)))


@app.command()
def down(path: File, erase_ratings: EraseRatings = False) -> None:
    """Stop and remove everything but the stored ratings."""
    inventory = read_inventory(path)
    changed = _remove_unlisted(_read_record(_folder_of(path)), inventory, erase_ratings)
    fleet = Fleet(_machines_of(inventory), inventory.ssh_config)
    _tear_down(fleet, erase_ratings)
    if fleet.unreachable:
        raise NetworkError("not every machine was reached: run this again when they are back")
    say("Removed." if changed or fleet.changed else "Nothing changed.")


def _targets_of(plan: Plan, fleet: Fleet, mark: str) -> dict[str, steps.Target]:
    if taken := _taken_by_others(fleet, mark):
        raise InputError(
            f"{taken[0]} was not deployed from {plan.folder.path}: bring that deployment's folder"
            " here, or remove the deployment with `down`"
        )
    answers = fleet.ask(lambda _: remote.output_of(f"python3 -c '{PLATFORM_QUERY}'"))
    platforms = {name: Platform.parse(answer, name) for name, answer in answers.items()}
    say("Building...")
    wheel()
    for platform in platforms.values():
        libraries(platform)
    return {
        name: steps.Target(
            plan, mark, name, fleet.users[name], Release(platform), fleet.services[name]
        )
        for name, platform in platforms.items()
    }


def _taken_by_others(fleet: Fleet, mark: str) -> list[str]:
    marks = fleet.ask(lambda _: remote.output_of(f"cat {steps.MARK}"))
    return [name for name, found in marks.items() if found not in ("", mark)]


def _remove_unlisted(record: Record, inventory: Inventory, erase_ratings: bool) -> bool:
    """Returns whether that changed anything. A machine with a new name or user has not left."""
    places = {machine.place for machine in _machines_of(inventory).values()}
    unlisted = {name: one for name, one in record.machines.items() if one.place not in places}
    fleet = Fleet(unlisted, inventory.ssh_config)
    for name in _taken_by_others(fleet, record.mark):
        fleet.leave_out(name)
    _tear_down(fleet, erase_ratings)
    return fleet.changed


def _tear_down(fleet: Fleet, erase_ratings: bool) -> None:
    for name in fleet.unreachable:
        notice(f"{name} cannot be reached, so its files stay on it")
    fleet.run("Stopping hosts", steps.stop_hosts, fleet.services)
    fleet.run("Uninstalling", lambda on: steps.uninstall(on, erase_ratings), fleet.services)
    fleet.close()


def _folder_of(inventory: Path) -> NetworkFolder:
    return NetworkFolder(inventory.with_suffix(".secrets"))


def _machines_of(inventory: Inventory) -> dict[str, Machine]:
    return {name: inventory.machine(name) for name in inventory.machines}


def _record_file(folder: NetworkFolder) -> Path:
    return folder.path / "deployment.json"


def _read_record(folder: NetworkFolder) -> Record:
    if not _record_file(folder).exists():
        return Record(secrets.token_hex(8), {})
    return msgspec.json.decode(_record_file(folder).read_bytes(), type=Record)
