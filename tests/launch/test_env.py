"""A member's own variables."""

import os

import pytest

from tests.support.stubs import STUB, started

pytestmark = pytest.mark.usefixtures("stub")
SECRET = "s3cret $(touch x) 'é'"
TEAM = f"""name = "t"
[[agents]]
name = "Dev"
env = {{ KEY = "{SECRET}", PORT = 3001 }}
[[agents]]
name = "Other"
"""


def holders(world):
    """The files in the state folder that have the secret."""
    return world.state_files_with("s3cret")


def test_a_member_has_them_at_every_start_and_only_one_private_file_does(world):
    (world.project / "swarm.toml").write_text(TEAM)
    for commands in (["up"], ["restart Dev"], ["down", "up"], ["stop Dev", "restart Dev"]):
        (world.root / "Dev").unlink(missing_ok=True)
        for command in commands:
            assert "s3cret" not in world.swarm("--json", *command.split())
        env = started(world, "Dev")["env"]
        assert (env["KEY"], env["PORT"]) == (SECRET, "3001")
        [file] = holders(world)
        assert file.stat().st_mode & 0o777 == 0o600
    assert "KEY" not in started(world, "Other")["env"]
    world.swarm("stop", "Dev")
    world.member("Dev", "t")
    assert holders(world) == []


def test_no_backup_has_them(world):
    (world.project / "swarm.toml").write_text(TEAM)
    world.swarm("up")
    world.swarm("down")
    mine = world.state / "environments/notes.json"
    mine.touch()
    world.bus(swarm="t").cleanup.reset()
    assert (holders(world), mine.exists()) == ([], True)
    world.bus().cleanup.restore("t")
    assert "start it with `swarm up`" in world.swarm("restart", "Dev", code=1)
    world.swarm("up")
    assert len(holders(world)) == 1


def test_its_own_path_finds_its_program(world):
    (own := world.root / "own").mkdir()
    world.script("claude", f"export OWN=1; {STUB}").rename(own / "claude")
    path = f"{own}:{os.environ['PATH']}"
    (world.project / "swarm.toml").write_text(f'[[agents]]\nname = "Dev"\nenv.PATH = "{path}"')
    world.swarm("up")
    assert started(world, "Dev")["env"]["OWN"] == "1"


@pytest.mark.parametrize(
    ("env", "said"),
    [
        ('["KEY=s3cret"]', "should be a table"),
        ('{"KEY=s3cret" = ""}', "only letters"),
        ('{KEY = ["s3cret"]}', "value of KEY in quotes"),
        ("{KEY = true}", "value of KEY in quotes"),
        (r'{KEY = "s3cret\u0000"}', "NUL"),
        ('{SWARM_HOME = "s3cret"}', "swarm sets SWARM_HOME itself"),
    ],
)
def test_a_bad_one_is_refused_and_not_shown(world, env, said):
    (world.project / "swarm.toml").write_text(f'[[agents]]\nname = "Dev"\nenv = {env}')
    error = world.swarm("up", code=1)
    assert "Line 3: " in error
    assert said in error
    assert "s3cret" not in error
