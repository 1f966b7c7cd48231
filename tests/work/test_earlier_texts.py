"""What is overwritten in a note or a task can still be read."""

import pytest

from swarm_bus.errors import NotFound


def test_a_notes_earlier_versions_can_be_read(world, alice, bob):
    alice.notes.set("api", "the agreed design")
    bob.notes.set("API", "oops")
    bob.notes.delete("api")
    assert [(each.version, each.by, each.text) for each in alice.notes.history("api")] == [
        (3, "Bob", None),
        (2, "Bob", "oops"),
        (1, "Alice", "the agreed design"),
    ]
    assert "swarm note history api" in world.swarm("note", "get", "api", code=1)
    said = world.swarm("note", "history", "api")
    assert "deleted" in said
    assert "the agreed design" in said
    assert [each["version"] for each in world.json("note", "history", "api", "--limit", 2)] == [
        3,
        2,
    ]
    with pytest.raises(NotFound):
        world.member("Eve", "far").notes.history("api")


def test_a_tasks_earlier_wordings_can_be_read(world, alice, bob):
    alice.tasks.add("Migrate", body="the specification")
    bob.tasks.edit(1, priority="high")
    assert alice.tasks.history(1) == []
    bob.tasks.edit(1, body="")
    bob.tasks.edit(1, title="Skip it")
    assert [each[:2] for each in alice.tasks.history(1)] == [
        ("Migrate", ""),
        ("Migrate", "the specification"),
    ]
    assert "the specification" in world.swarm("task", "history", 1)
    assert "swarm task history 1" in world.swarm("task", "show", 1)


def test_they_come_back_with_a_backup_and_go_when_pruned(world, alice):
    for text in ("one", "two"):
        alice.notes.set("api", text)
    alice.tasks.add("first")
    alice.tasks.edit(1, title="second")
    world.swarm("reset")
    world.swarm("restore", "default")
    assert [each.text for each in alice.notes.history("api")] == ["two", "one"]
    assert [each.title for each in alice.tasks.history(1)] == ["first"]
    assert "note_versions" not in world.json("prune", "--older-than", "1h")
    assert world.json("prune", "--older-than", "0s")["note_versions"] == 1
    assert [each.text for each in alice.notes.history("api")] == ["two"]
