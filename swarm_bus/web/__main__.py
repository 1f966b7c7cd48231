"""The page's background process, which any command starts again, even an agent's hook.

It must count as the person's all the same. So it leaves the process that started it, and becomes
the server with no variables but those that the person had when they ran `swarm web`.
"""

import sys

from swarm_bus import plugins, web_access
from swarm_bus.system import background, programs
from swarm_bus.system.background import Worker


def become_server(worker: Worker) -> None:
    settings = web_access.settings(worker.home)
    if not settings:
        web_access.forget_if_off(worker.home)
        return
    programs.become_orphan(programs.own("swarm_bus.web.server", *sys.argv[1:]), settings.env)


if __name__ == "__main__":
    background.serve(lambda _: plugins.WEB_JOB, become_server)
