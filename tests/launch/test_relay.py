"""The way out of a sandbox for swarm's commands, and for nothing else."""

import os

import pytest

from swarm_bus.launch.runner_files import Relay


@pytest.fixture
def relay(world, alice, bob):
    made = Relay(world.root / "the relay", lambda name: world.env | {"SWARM_AGENT_NAME": name})
    made.open()
    world.script("relayed", made.client("SESSION"))
    return made


def relayed(world, *args, **options):
    return world.run("relayed", *args, env={"SESSION": "Alice"}, **options)


def test_words_input_output_and_status_pass_through(world, relay, bob):
    text = "it's $(id) `id` *\n--json é"
    assert relayed(world, "send", "Bob", text).returncode == 0
    assert "Bob" in relayed(world, "--json", "send", "Bob", "-", input="x" * 200_000).stdout
    assert [(each.sender, each.body) for each in bob.inbox()] == [
        ("Alice", text),
        ("Alice", "x" * 200_000),
    ]
    failed = relayed(world, "inbox", "--wait", "0.1")
    assert (failed.returncode, bool(failed.stderr)) == (3, True)
    assert os.listdir(relay.folder) == ["bell"]


@pytest.mark.parametrize("words", ["create x", "--json create x", "--as send create x", "spawn"])
def test_only_harmless_commands_run(world, relay, words):
    refused = relayed(world, *words.split())
    assert (refused.returncode, "start with one of" in refused.stderr) == (1, True)
    assert [swarm["name"] for swarm in world.json("swarms")] == ["default"]


@pytest.mark.parametrize("make", [os.symlink, os.link])
def test_output_never_goes_to_a_file(world, relay, make):
    (own := world.home / "own").write_text("the user's")
    call = relay.folder / "call"
    call.write_text("Alice\0/\0whoami\0")
    os.mkfifo(call.with_suffix(".in"))
    feeding = os.open(call.with_suffix(".in"), os.O_RDWR)
    world.cleanup.callback(os.close, feeding)
    for suffix in (".out", ".err", ".status"):
        make(own, call.with_suffix(suffix))
    relay._serve(call)
    assert own.read_text() == "the user's"
