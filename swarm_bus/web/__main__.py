"""What any command starts for the page. It becomes the server, which acts as the person."""

from swarm_bus import plugins, web_access
from swarm_bus.launch import deputy
from swarm_bus.system import background
from swarm_bus.system.background import Worker


def become_server(worker: Worker) -> None:
    if web_access.settings(worker.home):
        deputy.become(worker, "swarm_bus.web.server")
    web_access.forget_if_off(worker.home)


if __name__ == "__main__":
    background.serve(lambda _: plugins.WEB_JOB, become_server)
