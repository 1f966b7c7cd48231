"""What a team does about its members that may not write."""

import pytest

from swarm_bus.model import State
from swarm_bus.supervisor.records import Give, SwarmFacts, Tell, Watched
from swarm_bus.supervisor.rules import decide
from swarm_bus.supervisor.watch import read_rows
from swarm_bus.system.config import Config
from tests.support.stubs import started

pytestmark = pytest.mark.usefixtures("stub")


def up(world, text, **options):
    (world.project / "swarm.toml").write_text(text)
    return world.run("swarm", "up", **options)


@pytest.mark.parametrize(
    ("other_is_read_only", "skill", "takers"),
    [("false", None, []), ("true", None, ["Lead"]), ("false", "review", ["Lead"])],
)
def test_a_read_only_lead_gets_no_work_that_may_be_for_a_writer(
    world, other_is_read_only, skill, takers
):
    up(
        world,
        'coordination = "autonomous"\n[[agents]]\nname = "Lead"\nread_only = true\n'
        f'[[agents]]\nname = "Other"\nread_only = {other_is_read_only}\n',
    )
    bus = world.member("Alice")
    bus.tasks.add("Write the code", skill=skill, priority="urgent")
    rows = read_rows(world.database(), bus.swarm().id)
    lead, other = rows.agents
    profile = rows.profiles[lead.id]._replace(skills=("review",))
    now = lead.joined_at
    members = [Watched(lead, State.IDLE, now, now), Watched(other, State.BUSY, now, now)]
    plan = decide(SwarmFacts(rows._replace(profiles={lead.id: profile}), members, Config()), now)
    assert [each for each in plan.actions if isinstance(each, Give | Tell)] == [
        Give(1, lead) for _ in takers
    ]


@pytest.mark.parametrize(
    ("before", "after", "key"),
    [
        ("", "read_only = true", "read_only"),
        ('agent = "codex"\nautonomous = true', 'agent = "codex"', "autonomous"),
        ('allowed_tools = ["Edit", "Write"]', 'allowed_tools = ["Edit"]', "allowed_tools"),
    ],
)
def test_up_fails_for_a_running_member_that_may_do_more_than_its_file_says(
    world, before, after, key
):
    member = '[[agents]]\nname = "Dev"\n'
    assert up(world, member + before).returncode == 0
    started(world, "Dev")
    refused = up(world, member + after)
    assert refused.returncode == 1
    assert key in refused.stdout + refused.stderr
    assert "swarm stop Dev" in refused.stdout + refused.stderr
    world.swarm("stop", "Dev")
    assert up(world, member + after).returncode == 0
    assert up(world, member + after).returncode == 0
