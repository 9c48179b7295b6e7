"""What the rehearsal does, and what it expects."""

import asyncio
import json
import os
import shlex
import sys
import time
from base64 import b64encode
from pathlib import Path

import numpy as np

from deploy.inventory import read_inventory
from deploy.plan import (
    BROKER_FILES,
    BROKER_PROGRAMS,
    OPERATOR,
    SECRETS,
    SHARDS,
    Plan,
    Release,
    invitation_path,
)
from deploy.rehearsal.machines import SCRATCH, SSH_CONFIG, Machines
from deploy.rehearsal.referee import PAUSE_S, Referee
from deploy.release import CHECKOUT, PLATFORM_QUERY, Platform
from deploy.services import SYSTEMD
from deploy.shards import owners_of
from gossipknn.broker.folder import NetworkFolder
from gossipknn.cli.output import notice, say
from gossipknn.core.ratings import Ratings
from gossipknn.core.settings import Settings
from gossipknn.data.load import load
from gossipknn.errors import NetworkError
from gossipknn.transport.connection import KEEP_ALIVE_S
from gossipknn.transport.invitation import read_invitation

SETTLED, RECOVERED, LOWEST_IN_UPGRADE = 0.98, 0.95, 0.8
PATIENCE_S = 300
PARTITION_S = 3 * KEEP_ALIVE_S  # Long enough for both ends to give the connection up.

INVENTORY = SCRATCH / "network.toml"
FOLDER = NetworkFolder(SCRATCH / "network.secrets")


class Rehearsal:
    def __init__(self, source: str, nats: bool, faults: bool) -> None:
        self._started, self._failures = time.monotonic(), 0
        self._source = str(Path(source).resolve()) if Path(source).exists() else source
        self._ratings, self._broker = load(source).ratings, "nats" if nats else "mosquitto"
        self._faults = faults
        self._hosts = (
            {"alpha": 2, "beta": 2, "gamma": 2, "delta": 0}
            if nats or faults
            # Fewer, as each machine with hosts compiles the kernels for itself.
            else {"alpha": 1, "beta": 2, "delta": 0}
        )
        self._machines = Machines([*self._hosts])

    async def run(self, earlier: Path | None) -> None:
        try:
            if earlier:
                await self._deploy("up", checkout=earlier)
            await self._deploy("up")
            everyone = self._referee(self._ratings)
            recall = await self._expect_recall("after deploying", everyone, SETTLED)
            self._check_query()
            self._check_units()
            self._check_privacy()
            said = await self._deploy("up")
            self._expect("a second run changes nothing", "Nothing changed." in said)
            if self._faults:
                await self._deploy("status")
                await self._partition(everyone)
                await self._upgrade(everyone)
                await self._add_and_lose(everyone)
            if self._failures:
                notice(self._machines.logs())
            await self._check_teardown(then_erase=self._faults)
        except NetworkError:
            notice(self._machines.logs())
            raise
        if self._failures:
            raise NetworkError(f"{self._failures} of the rehearsal's checks failed")
        say(f"recall {recall:.4f}")

    def _check_query(self) -> None:
        command = f"gossipknn recommend --json --broker {invitation_path(OPERATOR)} --"
        answer = self._machines.run("delta", f"{command} {shlex.quote(self._ratings.users[0])}")
        films = json.loads(answer)["recommendations"]
        self._expect(f"delta is recommended {[film['title'] for film in films[:1]]}", bool(films))

    def _check_units(self) -> None:
        """The units that alpha would get under systemd, checked where their programs are."""
        run, plan = self._machines.run, Plan(read_inventory(INVENTORY), FOLDER, False)
        release = Release(Platform.parse(run("alpha", f"python3 -c '{PLATFORM_QUERY}'"), "alpha"))
        broker = plan.broker_service("alpha", f"/usr/sbin/{BROKER_PROGRAMS[self._broker]}")
        for service in broker, plan.host_service("alpha", "alpha-0", release):
            unit = f"./{service.name}.service"
            command = f"cat >{unit} && sudo systemd-analyze verify {unit}"
            said = run("alpha", command, SYSTEMD.definition(service))
            self._expect(f"systemd-analyze verify has no word on {service.name}{said}", not said)

    def _check_privacy(self) -> None:
        passwords = (register := FOLDER.read()).passwords.values()
        held: list[str] = []
        for name in self._hosts:
            files = f"sudo find {SECRETS}* {SHARDS} -type f ! -perm 600"
            self._expect(f"{name}'s secrets have mode 600", not self._machines.run(name, files))
            shown = "sudo sh -c 'cat /proc/*/cmdline /proc/*/environ /var/log/supervisor/*; true'"
            text = self._machines.run(name, shown)
            is_clean = "supervisord" in text and not any(one in text for one in passwords)
            self._expect(f"{name}'s processes and logs show no password", is_clean)
            for shard in (SCRATCH / name / SHARDS.lstrip("/")).iterdir():
                held += load(shard).ratings.users
        brokers = self._machines.run("alpha", f"sudo grep -ra '' {BROKER_FILES}")
        keys = register.authority, register.cover, *register.member_secrets.values()
        is_blind = "broker.key" in brokers and not any(
            b64encode(k).decode() in brokers for k in keys
        )
        self._expect("the broker's files hold no member's key", is_blind)
        self._expect("each user is in one shard", sorted(held) == [*self._ratings.users])

    async def _partition(self, everyone: Referee) -> None:
        self._machines.cut_off("gamma")
        await asyncio.sleep(PARTITION_S)
        recall = await everyone.await_recall(0, 0)
        self._expect(f"recall is {recall:.4f} with gamma cut off", recall < RECOVERED)
        self._machines.heal("gamma")
        await self._expect_recall("after the partition has healed", everyone, RECOVERED)

    async def _upgrade(self, everyone: Referee) -> None:
        # Another date in the wheel makes it another release.
        os.environ["SOURCE_DATE_EPOCH"] = "1700000000"
        upgrade = asyncio.create_task(self._deploy("up"))
        recalls = []
        while not upgrade.done():
            recalls.append(await everyone.recall())
            await asyncio.sleep(PAUSE_S)
        self._expect("the upgrade changed something", "Deployed." in upgrade.result())
        self._expect(
            f"recall is at least {min(recalls):.4f} in {len(recalls)} looks during the upgrade",
            min(recalls) > LOWEST_IN_UPGRADE,
        )
        await self._expect_recall("after the upgrade", everyone, RECOVERED)

    async def _add_and_lose(self, everyone: Referee) -> None:
        self._hosts["delta"] = 2
        await self._deploy("up")
        await self._expect_recall("after adding delta", everyone, RECOVERED)

        inventory = read_inventory(INVENTORY)
        lost = [inventory.hosts.index(host) for host in inventory.hosts_on("gamma")]
        owners = owners_of(self._ratings.users, inventory.hosts)
        survivors = self._referee(self._ratings.take(np.flatnonzero(~np.isin(owners, lost))))
        self._machines.lose("gamma")
        await self._expect_recall("among the rest after losing gamma", survivors, RECOVERED)

        del self._hosts["gamma"]
        await self._deploy("up")
        await self._expect_recall("after taking gamma off the list", everyone, RECOVERED)

    async def _check_teardown(self, then_erase: bool) -> None:
        left = "sudo find /etc /opt /var /usr/local/bin -name '*gossipknn*' ! -path '/var/log/*'"
        await self._deploy("down")
        kept = self._machines.run("alpha", left).split()
        self._expect("teardown leaves just the ratings", kept == [SHARDS])
        if then_erase:
            await self._deploy("down", "--erase-ratings")
            self._expect("--erase-ratings leaves nothing", not self._machines.run("alpha", left))

    async def _deploy(self, command: str, *options: str, checkout: Path = CHECKOUT) -> str:
        self._write_inventory()
        self._report(f"$ python -m deploy {command} {INVENTORY.name} {' '.join(options)}")
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "deploy", command, str(INVENTORY), *options),
            stdout=asyncio.subprocess.PIPE,
            cwd=checkout,
        )
        assert process.stdout
        said = ""
        async for line in process.stdout:
            said += line.decode()
            self._report(f"  {line.decode().rstrip()}")
        if await process.wait():
            raise NetworkError(f"`{command}` failed")
        return said

    def _write_inventory(self) -> None:
        lines = [
            f"ratings = {json.dumps(self._source)}",
            f'broker = "{self._broker}"',
            f'ssh_config = "{SSH_CONFIG}"',
        ]
        for name, hosts in self._hosts.items():
            address, is_operator = self._machines.addresses[name], json.dumps(name == "delta")
            fields = f'ssh = "{address}", hosts = {hosts}, operator = {is_operator}'
            lines.append(f"machines.{name} = {{ {fields} }}")
        INVENTORY.write_text("\n".join(lines))

    def _referee(self, ratings: Ratings) -> Referee:
        return Referee(read_invitation(FOLDER.invitation(OPERATOR)), ratings, Settings())

    async def _expect_recall(self, when: str, referee: Referee, target: float) -> float:
        recall = await referee.await_recall(target, PATIENCE_S)
        self._expect(f"recall is {recall:.4f} {when} (wanted: {target})", recall >= target)
        return recall

    def _expect(self, claim: str, holds: bool) -> None:
        self._failures += not holds
        self._report(f"{'ok' if holds else 'FAILED'}: {claim}")

    def _report(self, text: str) -> None:
        say(f"{time.monotonic() - self._started:4.0f} s  {text}")
