"""A hub that has no room, and an account that wants to know how much a stream will take."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest

from swarm_bus.errors import TransportError
from tests.support import need, wait_for
from tests.support.hubs import SEARCH_PATH, TOKEN, Machine, Server


def team_at(world, hub, **options):
    laptop, server = (Machine(world, name) for name in ("laptop", "server"))
    for machine in (laptop, server):
        machine.bus().links.link(hub.url, machine=machine.name, **options)
    alice, bob = laptop.member("Alice"), server.member("Bob")
    wait_for(lambda: len(alice.members()) == 2)
    return laptop, alice, bob


def is_said_to_be_full(machine, alice):
    wait_for(lambda: "full" in (machine.standing().trouble or ""), explain=machine.log)
    assert "full" in machine.swarm("send", "Bob", "meanwhile", "--as", "Alice")
    assert "full" in machine.swarm("links")
    assert "Make room" in machine.world.run("swarm", "doctor", env=machine.env).stdout
    wait_for(lambda: any("full" in alert.text for alert in alice.alerts.list()))
    with pytest.raises(TransportError, match="full"):
        alice.tasks.add("refused")


def has_mended(machine, alice, bob, bodies):
    wait_for(lambda: bob.unread() == len(bodies), explain=machine.log)
    assert [message.body for message in bob.inbox()] == bodies
    wait_for(lambda: machine.standing().connected and not alice.alerts.list())
    assert alice.tasks.add("afterwards").id == bob.tasks.claim().id


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has mount namespaces")
@pytest.mark.parametrize("filler", ["another program", "the hub itself"])
def test_a_full_disk(world, filler):
    (world.bin / "nats-server").symlink_to(need("nats-server", SEARCH_PATH))
    world.env["HUB_TOKEN"] = TOKEN
    world.bus().swarm()
    folder = world.state / "hub"
    folder.mkdir()
    script = f'{need("mount")} -t tmpfs -o size=16m none "$0" && exec "$@"'
    argv = "swarm", "hub", "--port", "0", "--token-env", "HUB_TOKEN", "--json"
    hub = world.start(need("unshare"), "-r", "--mount", "sh", "-c", script, folder, *argv)
    hub.url = json.loads(hub.stdout.readline())["url"]
    laptop, alice, bob = team_at(world, hub, token_env="HUB_TOKEN")
    alice.send("Bob", "before")
    wait_for(bob.unread)

    ballast = Path(f"/proc/{hub.pid}/root{folder}/ballast")
    room = os.statvfs(ballast.parent)
    spare = 8192 if filler == "another program" else 1_500_000
    ballast.write_bytes(bytes(room.f_bavail * room.f_frsize - spare))
    file = world.project / "large"
    file.write_bytes(os.urandom(3_000_000))
    alice.send("Bob", "large", attach=[str(file)])
    is_said_to_be_full(laptop, alice)

    ballast.unlink()
    has_mended(laptop, alice, bob, ["before", "large", "meanwhile"])
    late = Machine(world, "late").link(hub).bus()
    assert [each.body for each in late.log()][:3] == ["before", "large", "meanwhile"]


def account(world, **limits):
    accounts = {"team": {"jetstream": limits, "users": [{"user": "u", "password": "p"}]}}
    return Server(world, authorization=None, accounts=accounts, no_auth_user="u")


def test_a_storage_limit(world):
    hub = account(world, max_file=100_000)
    laptop, alice, bob = team_at(world, hub)
    large = os.urandom(100_000).hex()
    alice.send("Bob", large)
    is_said_to_be_full(laptop, alice)

    config = hub.folder / "nats.conf"
    config.write_text(config.read_text().replace('"max_file": 100000', '"max_file": 10000000'))
    hub.process.send_signal(signal.SIGHUP)
    has_mended(laptop, alice, bob, [large, "meanwhile"])


@pytest.mark.parametrize("limits", [{}, {"max_file": 16_000_000}, {"disk_max_stream_bytes": 2**21}])
def test_an_account_that_requires_max_bytes(world, limits):
    _, alice, bob = team_at(world, account(world, max_bytes_required=True, **limits))
    large = os.urandom(400_000).hex()  # for the object store
    alice.send("Bob", large)
    assert bob.inbox(wait=30)[0].body == large


def test_a_stream_at_its_max_bytes_drops_nothing(world):
    hub = account(world, max_bytes_required=True, disk_max_stream_bytes=100_000)
    laptop, alice, bob = team_at(world, hub)
    alice.send("Bob", os.urandom(30_000).hex())
    wait_for(bob.unread)
    alice.send("Bob", os.urandom(30_000).hex())
    is_said_to_be_full(laptop, alice)
