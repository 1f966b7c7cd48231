"""What any release stored opens, whole, in this one."""

import json
import shutil

import pytest

from swarm_bus import store
from tests.support import ROOT
from tests.support.contents import contents


@pytest.fixture(params=range(1, store.VERSION + 1))
def sample(request, world):
    path = ROOT / "tests" / "formats" / f"{request.param}.db"
    world.state.mkdir()
    shutil.copy(path, world.state / "swarm.db")
    return path


def narrowed(now, then):
    """Today's value, without the fields that records have gained since."""
    if isinstance(then, dict):
        return {key: narrowed(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [narrowed(*pair) for pair in zip(now, then, strict=True)]
    return now


def test_everything_reads_as_it_did(world, sample):
    then = json.loads(sample.with_suffix(".json").read_text())
    assert narrowed(contents(world), then) == then
    assert world.database().value("PRAGMA integrity_check") == "ok"


def test_work_goes_on_where_it_stopped(world, sample):
    alice, bob = (world.bus(name, "ridge") for name in ("Alice", "Bob"))
    assert alice.send("Bob", "read at the café", key="once").id == 1
    assert [message.body for message in world.member("李雷", "ridge").inbox()] == ["to everyone"]
    assert bob.tasks.claim().title == "Document"
    [call] = (message for message in bob.inbox() if message.remote)
    assert bob.reply(call.id, "answered").deliveries[0].to == "Carol@remote"
