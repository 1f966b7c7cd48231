"""How many checks it takes to merge a large team's work."""

import pytest

from tests.worktrees.test_worktrees import provide

MEMBERS = 30


def checks_to_merge(world, at_fault):
    """Merge the work of members with one commit each, of whom those numbers fail the check."""
    world.commit({"swarm.toml": "check = 'echo >> \"$TEST_WORLD/checks\"; ! grep -q bug *.txt'"})
    world.swarm("create", "t", "--root", world.project)
    names = [f"M{number:02}" for number in range(MEMBERS)]
    bad = [names[number] for number in at_fault]
    for name in names:
        text = "bug" if name in bad else "fine"
        world.commit({f"{name}.txt": text}, provide(world.project, name))
    merged = world.member("Lead", "t").merge()
    assert [each.name for each in merged.failed] == bad
    assert list(merged.merged) == [name for name in names if name not in bad]
    assert merged.checked
    assert world.run("git", "grep", "bug", merged.commit, "--", "*.txt").returncode == 1
    return (world.root / "checks").read_text().count("\n")


def test_work_that_passes_is_merged_with_one_check(world):
    assert checks_to_merge(world, []) == 1


@pytest.mark.parametrize("at_fault", [pytest.param(0, marks=pytest.mark.thorough), 16])
def test_one_member_at_fault_is_found_in_at_most_twelve(world, at_fault):
    assert checks_to_merge(world, [at_fault]) <= 12
