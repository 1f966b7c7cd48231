"""Runs in tabs, with a script that calls its hooks as Claude Code does."""

import pytest

from tests.support import wait_for
from tests.support.runs import awaited, write_team

AGENT = r"""
session=$(printf '%s\n' "$@" | sed -n '/^--session-id$/{n;p;}')
hook() {
    printf '{"session_id":"%s","cwd":"%s"%s}' "${session:-s$$}" "$PWD" "$2" |
        ~/.claude/swarm/hook.sh claude "$1" >>~/replies
}
edit() { hook edit ",\"tool_input\":{\"file_path\":\"$1\"}"; }
rule=────────────────────────────────────────
stty -echo
hook start ',"source":"startup"'
hook prompt
eval "$FIRST"
hook stop
printf '%s\n' $rule ❯ $rule '  ? for shortcuts'
touch ~/rested
while sleep 0.2; do
    if ls "${SWARM_HOME:-$HOME/.swarm}"/sessions | grep -q mail; then hook prompt; hook stop; fi
done
"""


@pytest.fixture
def up(world, tmux):
    """Start a team, whose agent runs a script in its first turn. `$top` is the user's checkout."""
    world.commit({"a": "a", "b": "b"})

    def start(script, *args):
        world.script("claude", f"top={world.project}; FIRST='{script}'\n{AGENT}")
        world.swarm("install", "--host", "claude")
        return world.swarm("up", *args, env=tmux.outside)

    tmux.open()
    return start


@pytest.mark.parametrize("then", ["true", "git -C $top commit -qm Mine a"])
def test_an_edit_in_the_users_checkout_is_left_out(world, up, then):
    world.git("branch", "start")
    write_team(world, {"name": "A", "worktree": True}, check="true", base="start")
    (world.project / "b").write_text("the user's")
    up(f"edit $top/a; echo new > $top/a; {then}", "--prompt", "go")
    found = awaited(world, 1, code=1)
    assert found["left_out"] == [{"name": "A", "reason": "outside_worktree"}]
    assert not found["checked"]
    assert found["error"].endswith("left out: a.") == (then == "true")


def test_the_users_own_edits_are_not_the_members(world, up):
    """Not even in a file that it has changed in its worktree, and was refused in the checkout."""
    check = "until [ -e ~/go ]; do sleep 0.05; done"
    write_team(world, {"name": "A", "worktree": True}, check=check)
    work = "edit $top/a; edit a; echo new > a; git commit -qam Work"
    up(f"echo user > $top/b; git -C $top commit -qm User b; {work}", "--prompt", "go")
    wait_for((world.home / "rested").exists)
    (world.project / "a").write_text("the user's")
    (world.home / "go").touch()
    found = awaited(world, 1)
    assert (found["checked"], found["left_out"]) == (True, [])
    assert world.git("show", f"{found['branch']}:a") == "new\n"


def test_the_files_prompt_is_not_repeated_once_its_run_is_pruned(world, up):
    write_team(world, {"name": "A"}, prompt="The job")
    assert "Run 1 has started" in up("true")
    awaited(world, 1)
    world.swarm("prune", "--older-than", "0")
    for _ in range(2):  # each stores the team's settings anew
        up("true")
        assert world.json("runs") == []
    write_team(world, {"name": "A"}, prompt="Another job")
    assert "Run 2" in up("true")


def test_a_write_through_a_shell_is_named_and_blamed_on_nobody(world, up):
    write_team(world, {"name": "A", "worktree": True}, check="true")
    up("echo new > $top/b; echo new > a; git commit -qam Work", "--prompt", "go")
    assert awaited(world, 1)["left_out"] == []
    assert "neither merged nor checked: b." in world.swarm("report")
