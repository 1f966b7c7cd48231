"""Claude Code behind the wrapper that the Cmux app puts on the PATH."""

from tests.support.cmux_shims import use_cmux_shims
from tests.support.runs import finish
from tests.support.stubs import started


def write_team(world, env):
    (world.project / "swarm.toml").write_text(f'[[agents]]\nname = "Dev"\nenv = {env}\n')


def test_a_run_gets_none_of_its_hooks_and_keeps_the_members_key(world, hosts):
    real = (world.bin / "claude").rename(world.bin / "real-claude")
    note = world.root / "key"
    world.script("claude", f'echo "$ANTHROPIC_API_KEY" > {note}; exec {real} "$@"')
    use_cmux_shims(world)
    write_team(world, '{ ANTHROPIC_API_KEY = "dummy-of-dev" }')
    finish(world, "--prompt", "hello")
    assert note.read_text() == "dummy-of-dev\n"
    assert not (world.root / "cmux-hooks").exists()


def test_a_tab_keeps_its_hooks_and_the_members_key(world, stub):
    use_cmux_shims(world)
    write_team(world, '{ ANTHROPIC_API_KEY = "dummy-of-dev" }')
    world.swarm("up", "--terminal", "tmux")
    assert started(world, "Dev")["env"].get("ANTHROPIC_API_KEY") == "dummy-of-dev"
    assert (world.root / "cmux-hooks").exists()


def test_a_key_that_is_only_in_the_shell_is_dropped_as_for_the_user(world, stub):
    use_cmux_shims(world)
    write_team(world, '{ ANTHROPIC_MODEL = "haiku" }')
    world.swarm("up", "--terminal", "tmux", env={"ANTHROPIC_API_KEY": "dummy-of-shell"})
    assert "ANTHROPIC_API_KEY" not in started(world, "Dev")["env"]
