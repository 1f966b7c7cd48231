"""The real hosts build and merge, with nobody at the keyboard."""

from tests.support.terminals import TmuxServer
from tests.teams.test_real_spawn import tab_of
from tests.teams.test_supervisor import await_alert

GRANT = """
agents = [{name = "Lead", allowed_tools = ["Bash(swarm merge *)"]}, {name = "Other"}]
"""


def test_merging_is_granted_to_one_member_and_outlasts_a_restart(world, hosts):
    world.swarm("install")
    tmux = TmuxServer(world)
    tmux.open()
    world.commit({"swarm.toml": GRANT})
    world.swarm("up", env=tmux.outside)
    world.swarm("restart", "Lead", "--fresh", env=tmux.outside)
    lead = hosts.running_in("claude", tab_of(tmux, "Lead"))
    lead.await_rest()
    assert "No member of swarm" in lead.run("swarm merge")
    other = hosts.running_in("claude", tab_of(tmux, "Other"))
    other.submit("RUN{{swarm merge}}")
    assert await_alert(world, "approval").agent == "Other"
