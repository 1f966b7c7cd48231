"""With --json, whatever fails says so in one JSON document on stderr."""

import json
import signal

import pytest

from swarm_bus.operations import OPERATIONS
from tests.support import wait_for


def failure(world, *args, **options):
    done = world.run("swarm", *args, **options)
    assert len(done.stderr.splitlines()) == 1
    document = json.loads(done.stderr)
    assert document["exit_code"] == done.returncode
    return document, done.stdout


def test_a_refusal_holds_the_line_that_a_person_gets(world, alice):
    line = world.swarm("send", "Bøb", "hi", "--as", "Alice", code=1).rstrip("\n")
    wanted = {"error": line, "type": "NotFound", "exit_code": 1}
    assert failure(world, "--json", "send", "Bøb", "hi", "--as", "Alice") == (wanted, "")
    assert failure(world, "send", "Bøb", "hi", "--as", "Alice", "--json") == (wanted, "")
    assert world.swarm("send", "--as", "Alice", "Bøb", "--", "--json", code=1).rstrip("\n") == line


def test_a_wait_that_ends_still_prints_its_result(world, alice):
    document, printed = failure(world, "inbox", "--wait", "0", "--as", "Alice", "--json")
    assert (document["type"], document["exit_code"], printed) == ("WaitTimeout", 3, "[]\n")


@pytest.mark.parametrize("args", [["sned"], ["task"], ["task", "done"], ["show", "x"], ["-s"]])
def test_bad_usage(world, args):
    document, _ = failure(world, "--json", *args)
    assert (document["type"], document["exit_code"]) == ("UsageError", 2)


def test_every_command_refuses_an_unknown_flag_in_json(world):
    for command in OPERATIONS:
        assert "--nonsense" in failure(world, "--json", command, "--nonsense")[0]["error"]


def test_a_database_that_cannot_be_used(world):
    world.state.write_text("")
    assert failure(world, "members", "--json")[0]["type"] == "StorageError"


def test_an_interruption(world, alice, bob):
    asker = world.start("swarm", "ask", "Bob", "there?", "--as", "Alice", "--json")
    wait_for(bob.unread)
    asker.send_signal(signal.SIGINT)
    assert json.loads(asker.stderr.read())["type"] == "Aborted"
    assert asker.wait() == 1


def test_help_is_no_failure(world):
    assert "Usage: swarm send" in world.swarm("send", "--json", "--help")
