"""The record of what a run's member has changed in the user's checkout."""

from swarm_bus.store import run_table
from swarm_bus.store.run_table import RunRequest
from swarm_bus.system.git import Repository
from swarm_bus.worktrees import edits


def test_an_edit_is_kept_if_it_is_noted_as_the_runs_process_takes_over(world, alice, monkeypatch):
    world.commit({"a": "a"})
    db, checkout, file = alice._db, str(world.project), world.project / "a"
    with db.write():
        run_id = run_table.add(db, alice.swarm().id, RunRequest(checkout), "A", "")
        run_table.add_members(db, run_id, ["A"])
    edits.watch(db, run_id, "A", checkout, has_worktree=True)
    read = run_table.edits

    def read_just_before_the_hook(*args):
        stored = read(*args)
        monkeypatch.setattr(run_table, "edits", read)
        edits.note_files(db, run_id, "A", [str(file)])
        return stored

    monkeypatch.setattr(run_table, "edits", read_just_before_the_hook)
    edits.watch(db, run_id, "A", checkout, has_worktree=True)
    file.write_text("new")
    [missing] = edits.missing_from(db, run_id, Repository(checkout), "HEAD")
    assert missing.files == ["a"]
