"""Only swarm talks to the forge, so nothing that it starts inherits the forge's token."""

import pytest

from tests.support import wait_for
from tests.support.runs import awaited, finish, write_team

NAMES = "GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITEA_TOKEN"
TOKENS = dict.fromkeys(NAMES, "the-forges-token") | {"OTHER": "passed on"}


def spy(name):
    return f"env > ~/{name}.new && mv ~/{name}.new ~/{name}"


def assert_had_no_token(world, *names):
    for name in names:
        seen = (world.home / name).read_text()
        assert "OTHER=passed on" in seen
        assert "the-forges-token" not in seen, name


@pytest.mark.parametrize("detach", [False, True])
def test_a_runs_members_setup_hook_and_check_get_no_token(world, detach):
    work = f"{spy('member')} && touch new && git add new && git commit -qm new"
    member = {"name": "Dev", "command": ["sh", "-c", work], "worktree": True}
    write_team(world, member, setup=spy("setup$(basename $PWD)"), check=spy("check"))
    world.commit({})
    (world.project / ".git/hooks/post-checkout").symlink_to(world.script("hook", spy("hook")))
    if detach:
        world.swarm("run", "--prompt", "go", "--detach", env=TOKENS)
        awaited(world, 1)
    else:
        finish(world, "--prompt", "go", env=TOKENS)
    setups = [each.name for each in world.home.glob("setup*")]
    assert len(setups) == 2
    assert_had_no_token(world, "member", "check", "hook", *setups)


def test_a_member_in_a_tab_gets_only_the_token_that_the_team_file_gives(world, tmux):
    member = {"name": "Dev", "command": ["sh", "-c", f"{spy('member')}; sleep 60"]}
    write_team(world, member)
    with (world.project / "swarm.toml").open("a") as file:
        file.write('env = { GH_TOKEN = "its-own-token" }\n')
    world.env |= TOKENS  # so the terminal has them too
    tmux.open()
    world.swarm("up", env=tmux.outside)
    wait_for((world.home / "member").exists)
    assert_had_no_token(world, "member")
    assert "GH_TOKEN=its-own-token" in (world.home / "member").read_text()


def test_a_check_that_names_the_token_is_told_to_give_it(world):
    member = {"name": "Dev", "command": ["true"], "worktree": True}
    write_team(world, member, check="login ${GH_TOKEN}")
    world.commit({})
    said = world.swarm("run", "--prompt", "go", env=TOKENS, code=1)
    assert "There is no value for ${GH_TOKEN}" in said
