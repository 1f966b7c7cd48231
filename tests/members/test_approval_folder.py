"""An approval shows where Codex would run the command."""

import json

from tests.members.test_real_person import approvals, spawned
from tests.support.terminals import TmuxServer


def test_the_alert_names_the_folder_that_the_model_chose(world, hosts):
    dev = spawned(world, hosts, TmuxServer(world), "codex")
    call = {"cmd": "touch made", "workdir": str(world.home)}
    call |= {"sandbox_permissions": "require_escalated", "justification": "demo"}
    dev.submit(f"TOOL{{{{exec_command {json.dumps(call)} }}}}")
    [alert] = dev.until(lambda: approvals(world))
    assert f"  folder: {world.home}\n" in alert["text"]
