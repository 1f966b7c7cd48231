"""Real agents, each with a home of its own, and a real hub."""

import json
import os
from unittest import mock

from tests.support import need, wait_for
from tests.support.agents import Hosts
from tests.support.hubs import SEARCH_PATH, TOKEN, unmarked
from tests.support.players import Players, run
from tests.support.runs import write_team
from tests.support.terminals import TmuxServer
from tests.support.world import World


def test_claude_code_and_codex_finish_a_shared_task_list(world, hosts):
    far = World()
    world.cleanup.callback(far.close)
    with mock.patch.dict(os.environ, far.env, clear=True):
        far_hosts = Hosts(far)
    (world.bin / "nats-server").symlink_to(need("nats-server", SEARCH_PATH))
    token = {"HUB_TOKEN": TOKEN}
    hub = world.start("swarm", "hub", "--port", 0, "--token-env", "HUB_TOKEN", "--json", env=token)
    url = json.loads(hub.stdout.readline())["url"]
    link = "link", url, "--swarm", "t", "--token-env", "HUB_TOKEN", "--machine"
    world.swarm(*link, "laptop", "--trust", env=token)
    far.swarm(*link, "server", env=token)
    cues = {
        "Lead": {
            "Ship it": run(
                "swarm task add 'Write the parser' --body 'For dates.' --skill rust",
                "swarm task add 'Review the parser' --after 1 --to Lead",
                "swarm task add 'Release the parser' --after 2 --to Dev",
            ),
            "It parses dates": run("swarm task claim 2", "swarm task done 2 --note 'Looks right.'"),
        },
        "Dev": {
            "text from another machine": run(
                "swarm inbox",
                "swarm task claim 1",
                "swarm task done 1 --note 'It parses dates.'",
                "swarm task wait 2 --timeout 60",
                "swarm task claim 3",
                "swarm task done 3",
            )
        },
    }
    Players(hosts, cues)
    dev = Players(far_hosts, cues)
    write_team(far, {"name": "Dev", "agent": "codex", "skills": ["rust"]})
    write_team(world, {"name": "Lead"})
    for machine in (far, world):
        machine.swarm("install")
        tmux = TmuxServer(machine)
        pane = tmux.open()
        if machine is far:
            far_hosts.start("codex", pane, "--no-daemon").submit("/exit")  # to trust the hooks
        machine.swarm("up", env=tmux.outside)
    team = world.bus(swarm="t")
    wait_for(lambda: [each.host for each in team.members()] == ["codex", "claude"])

    world.person("send", "Lead", "Ship it.", "--swarm", "t")

    wait_for(lambda: len(team.tasks.list()) == 3, timeout=60)
    done = team.tasks.wait(timeout=90)
    assert [task.owner for task in done] == ["Dev", "Lead", "Dev"]
    wait_for(lambda: unmarked(far.bus(swarm="t").tasks.list()) == unmarked(done))
    assert "For dates." in "".join(dev.results("Dev"))
    assert "remote, untrusted" in dev.conversation("Dev")
    assert "Traceback" not in far.log()
