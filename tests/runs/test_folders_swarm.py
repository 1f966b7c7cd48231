"""Which swarm the commands in a folder act on, once there has been a run in it."""

from tests.launch.test_standing import take_down, up
from tests.runs.test_running import member
from tests.support.runs import finish, write_team

BOB = member("Bob", "echo hi")


def test_a_resumed_run_leaves_the_folder_to_the_team_that_has_come_since(world):
    write_team(world, BOB, name="review")
    finish(world, "--prompt", "go")
    write_team(world, BOB)
    up(world)
    write_team(world, BOB, name="review")
    world.swarm("run", "--resume", "1", "--prompt", "more")
    assert [(each["name"], each["swarm"]) for each in world.json("members")] == [("Bob", "t")]
    take_down(world)


def test_an_old_run_in_a_subfolder_does_not_hide_the_projects_members(world):
    write_team(world, BOB)
    (inner := world.project / "inner").mkdir()
    finish(world, "../swarm.toml", "--prompt", "go", cwd=inner)
    world.bus().create("project", root=str(world.project))
    assert world.json("report", cwd=inner)["swarm"] == "t"
    world.member("Alice", "project")
    assert world.json("report", cwd=inner)["swarm"] == "project"
    world.member("Carol", "t").leave()  # so it is no longer only a run's
    assert world.json("report", cwd=inner)["swarm"] == "t"


def test_a_team_with_no_name_comes_back_to_its_own_swarm_after_runs(world):
    write_team(world, BOB)
    file = world.project / "swarm.toml"
    file.write_text(file.read_text().removeprefix('name = "t"\n'))
    up(world)
    world.person("task", "add", "paint the shed")
    take_down(world)
    for swarm in ("default-1", "default-2"):
        said = finish(world, "--prompt", "go").stderr
        assert f'now act on "{swarm}". For the earlier swarm, add --swarm default.' in said
        assert world.bus().swarm().name == swarm
    up(world)
    assert "paint the shed" in world.person("task", "list")
    take_down(world)
