"""What a deployment works out before it touches a machine. `deploy/rehearse` tests the rest."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from deploy.inventory import read_inventory
from deploy.plan import BROKER_FILES, BROKER_STORE, Plan, Release
from deploy.services import SUPERVISORD, SYSTEMD
from deploy.shards import owners_of
from gossipknn.broker.folder import NetworkFolder
from gossipknn.data.load import load
from gossipknn.data.titles import item_naming
from gossipknn.errors import InputError
from gossipknn.transport.invitation import read_invitation
from gossipknn.transport.sealing import Sealer

ROOT = Path(__file__).parents[1]
MACHINES = '[machines]\na = "me@192.0.2.1:2222"\nb = "192.0.2.2"\n'
# Of what Ubuntu's profile lets Mosquitto open: files to read, and the folder of its database.
APPARMOR_ALLOWS = re.compile(r"/etc/mosquitto/([^/]+|(conf\.d|certs)/.+)|/var/lib/mosquitto/")


def inventory_of(folder, options="", machines=MACHINES, ratings="generated:60"):
    path = folder / "network.toml"
    path.write_text(f'ratings = "{ratings}"\n{options}\n{machines}')
    return read_inventory(path)


def plan_of(folder, allow_shrink=False, **inventory):
    return Plan(inventory_of(folder, **inventory), NetworkFolder(folder / "secrets"), allow_shrink)


def unpacked(plan, host, folder):
    (folder / host).mkdir()
    (folder / host / "ratings.parquet").write_bytes(plan.shards[host])
    (folder / host / "movies.csv").write_bytes(plan.titles)
    return load(folder / host)


def profiles_of(ratings):
    return {user: ratings.profile(row) for row, user in enumerate(ratings.users)}


def test_shards_are_even_and_any_host_takes_only_its_own_users_with_it():
    users, hosts = [str(user) for user in range(8_000)], [f"m-{n}" for n in range(8)]
    before = [hosts[owner] for owner in owners_of(users, hosts)]
    assert all(900 < count < 1_100 for count in Counter(before).values())
    for gone in hosts:
        rest = [host for host in reversed(hosts) if host != gone]
        after = [rest[owner] for owner in owners_of(users, rest)]
        moves = Counter(move for move in zip(before, after, strict=True) if len({*move}) > 1)
        assert {*moves} == {(gone, host) for host in rest}
        assert max(moves.values()) < 200


def test_shards_hold_each_profile_once_and_all_the_titles(tmp_path):
    plan, whole = plan_of(tmp_path), load("generated:60")
    shards = [unpacked(plan, host, tmp_path) for host in plan.inventory.hosts]
    profiles = [one for shard in shards for one in profiles_of(shard.ratings).items()]
    assert sorted(profiles) == sorted(profiles_of(whole.ratings).items())
    assert all(shard.catalog == whole.catalog for shard in shards)
    assert plan.settings.naming == item_naming(whole.catalog)
    assert plan_of(tmp_path).shards == plan.shards


def test_a_shard_keeps_ids_as_written_and_needs_no_titles_or_stars(tmp_path):
    (tmp_path / "seen.csv").write_text("user,item\n007,01\n7,1\nNA,NA\n")
    plan = plan_of(tmp_path, ratings="seen.csv", machines='machines.a = {ssh = "a", hosts = 1}')
    shard = unpacked(plan, "a-0", tmp_path)
    assert profiles_of(shard.ratings) == {"007": {"01": 1}, "7": {"1": 1}, "NA": {"NA": 1}}
    assert (shard.ratings.has_stars, shard.catalog, shard.notices) == (False, {}, ())


def test_members_follow_the_hosts_and_those_that_stay_are_not_restarted(tmp_path, monkeypatch):
    monkeypatch.setattr(Release, "_name", "release")  # Which would take a build to know.
    first = plan_of(tmp_path)
    assert first.write_folder(renew_operator=False)
    broker_files, service = first.broker_files("a"), first.host_service("a", "a-0", Release(None))
    operator = read_invitation(first.folder.invitation("operator"))
    assert not first.write_folder(renew_operator=False)
    second = plan_of(tmp_path, machines=MACHINES.replace("b =", "c ="))
    assert second.write_folder(renew_operator=True)
    assert second.broker_files("a") == broker_files
    assert second.host_service("a", "a-0", Release(None)) == service
    access = read_invitation(second.folder.invitation("c-0"))
    roster = access.keys.roster_in(access.keys.roster)
    assert (access.urls, roster.operators) == (("mqtts://192.0.2.1:8883",), ["operator"])
    assert sorted(roster.members) == ["a-0", "a-1", "c-0", "c-1", "operator"]
    assert Sealer("operator", replace(operator.keys, roster=access.keys.roster)).is_revoked


def test_a_machine_with_both_the_broker_and_keys_is_pointed_out(tmp_path):
    assert "root on a can read" in plan_of(tmp_path).notices[-1]
    apart = 'machines.a = {ssh = "a", hosts = 0}\nmachines.b = "b"'
    assert "root on" not in plan_of(tmp_path, machines=apart).notices[-1]


def mosquitto_paths(plan, supervisor):
    config = plan.broker_files("a", supervisor)["broker.conf"].decode()
    command = plan.broker_service("a", "mosquitto", supervisor).command
    return re.findall(r" (/\S+)", f"{command}\n{config}")


def test_systemd_shows_mosquitto_its_files_where_apparmor_allows(tmp_path):
    (plan := plan_of(tmp_path)).write_folder(renew_operator=False)
    seen, real = mosquitto_paths(plan, SYSTEMD), mosquitto_paths(plan, SUPERVISORD)
    assert [path for path in seen if APPARMOR_ALLOWS.fullmatch(path)] == seen != []
    unit = SYSTEMD.definition(plan.broker_service("a", "mosquitto"))
    binds = re.findall(r"^Bind(ReadOnly|)Paths=(.+):(.+)$", unit, re.MULTILINE)
    assert [bind[:2] for bind in binds] == [("ReadOnly", BROKER_FILES), ("", BROKER_STORE)]
    for _, folder, alias in binds:
        seen = [path.replace(f"{alias}/", f"{folder}/") for path in seen]
    assert seen == real


def test_the_manual_puts_mosquittos_files_where_apparmor_allows():
    manual = (ROOT / "docs" / "security.md").read_text("utf-8")
    paths = re.findall(r"^\w+file (\S+)$", manual, re.MULTILINE)
    assert len(paths) == 4
    assert all(map(APPARMOR_ALLOWS.fullmatch, paths))


def test_a_given_broker_is_used_only_over_tls(tmp_path):
    with pytest.raises(InputError, match="use mqtts"):
        plan_of(tmp_path, options='broker = ["mqtt://broker.example"]').write_folder(False)
    plan = plan_of(tmp_path, options='broker = ["wss://broker.example"]')
    plan.write_folder(renew_operator=False)
    assert plan.inventory.broker_machines == []
    assert read_invitation(plan.folder.invitation("a-0")).certificate is None


def test_a_much_smaller_or_half_written_table_is_refused(tmp_path):
    plan_of(tmp_path).write_folder(renew_operator=False)
    with pytest.raises(InputError, match=r"lacks 20 of the 60 users.* --allow-shrink"):
        plan_of(tmp_path, ratings="generated:40")
    assert plan_of(tmp_path, ratings="generated:40", allow_shrink=True).shards
    (tmp_path / "cut.csv").write_text("user,item,rating\nann,heat,5\nbob,heat,4")
    with pytest.raises(InputError, match="half written"):
        plan_of(tmp_path, ratings="cut.csv")


def test_the_example_is_an_inventory():
    inventory = read_inventory(ROOT / "deploy" / "example.toml")
    assert (len(inventory.hosts), inventory.broker_machines) == (6, ["alpha"])


@pytest.mark.parametrize(
    ("options", "machines", "cause"),
    [
        ("brocker = 1", MACHINES, "unknown field `brocker`"),
        ("[settings]\nkay = 1", MACHINES, "no setting 'kay'"),
        ("[settings]\nnaming = 'a b'", MACHINES, "naming"),
        ("", "[machines]", "no hosts"),
        ("", 'machines."a b" = "x"', "cannot name a machine"),
        ("", 'machines.meet = "x"', "cannot name a machine"),
        ("", 'machines.a = "x;y"', "no usable address"),
        ("", 'machines.a = "x:port"', "Port could not"),
        ("", MACHINES + 'c = "root@192.0.2.2:22"', "listed twice"),
        ('broker = "nats"', MACHINES, "needs 3 machines"),
        ('broker_on = ["c"]', MACHINES, "not under"),
        ("hosts_per_machine = 100", MACHINES, "use fewer hosts"),
        ('ssh_config = "absent"', MACHINES, "is not there"),
    ],
)
def test_a_bad_inventory_is_explained(tmp_path, options, machines, cause):
    with pytest.raises(InputError, match=cause):
        plan_of(tmp_path, options=options, machines=machines)
