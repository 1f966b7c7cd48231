"""Add this format version's sample to tests/formats: .venv/bin/python -m scripts.sample"""

import json
import os
import shutil
import sys

from swarm_bus import store
from swarm_bus.work import inbound
from tests.support import ROOT
from tests.support.contents import contents
from tests.support.world import World

SAMPLE = ROOT / "tests" / "formats" / f"{store.VERSION}.db"
DECADES = 90 * 365 * 86400


def fill(world):
    alice, bob, gone = (world.member(name, "ridge") for name in ("Alice", "Bob", "李雷"))
    alice.create("ridge", root="/", description="a sample")
    alice.set_status("reviewing")
    first = alice.send("Bob", "read at the café", key="once").id
    bob.inbox()
    bob.reply(first, "unread,\r\n\twith C:\\new and \x1b[0m")
    alice.broadcast("to everyone", quiet=True)
    gone.leave()
    done = alice.tasks.add("Migrate", priority=2, deadline=DECADES)
    bob.tasks.done(bob.tasks.claim().id, note="passes")
    alice.tasks.add("Document", to="Bob", after=[done.id])
    bob.lease("/srv/project/db/**", seconds=DECADES, reason="refactor")
    db, call = world.database(), {"their_id": "m1", "context": "c1", "follows": None}
    member = inbound.member(db, "ridge", "Bob")
    inbound.receive(db, member, "from afar", caller="Carol", awaited=True, **call)
    world.member("Alice", "other").send("Alice", "in another swarm")


if __name__ == "__main__":
    if SAMPLE.exists():
        sys.exit(f"{SAMPLE.name} exists, and may have been released.")
    world = World()
    os.environ.clear()
    os.environ.update(world.env)
    try:
        fill(world)
        world.database().rows("PRAGMA wal_checkpoint(TRUNCATE)")
        shutil.copyfile(world.state / "swarm.db", SAMPLE)
        SAMPLE.with_suffix(".json").write_text(json.dumps(contents(world), indent=1) + "\n")
    finally:
        world.close()
