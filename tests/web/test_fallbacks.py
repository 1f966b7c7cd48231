"""What a run's page says of a member that went on as another agent."""

from swarm_bus.store import event_table, run_table, swarm_table
from swarm_bus.store.run_table import RunRequest


def test_the_timeline_says_who_did_what(world, web):
    db = world.database()
    swarm = swarm_table.ensure(db, "t")
    run = run_table.add(db, swarm.id, RunRequest(str(world.project)), "Dev", "")
    run_table.add_members(db, run, ["Dev"])
    change = {"previous": "claude", "agent": "codex", "done": [1, 2], "tasks": [3]}
    event_table.record(db, swarm.id, "fallback", name="Dev", reason="<b>limit", **change)
    page = web.client.get("/runs/1").raise_for_status().text
    assert "Claude Code had done tasks 1, 2. Codex was handed task 3." in page
    assert "&lt;b&gt;limit" in page
