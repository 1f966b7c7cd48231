"""`swarm web`: its process, its links and its sessions."""

import json
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

from swarm_bus import Bus, plugins, web_access
from swarm_bus.errors import Conflict, Invalid
from swarm_bus.hosts import HOSTS
from swarm_bus.system.paths import Home
from tests.support import wait_for

SERVER = "swarm_bus.web.server"
AGENT = {HOSTS["claude"].tool_variable: "1"}


def answers(client):
    with suppress(httpx.TransportError):
        return client.get("/api/swarms").status_code == 200
    return False


def test_a_link_works_once_and_no_preview_uses_it_up(world, web):
    link = web.link()
    for method in ("GET", "HEAD", "GET"):
        preview = web.stranger.request(method, link, headers={"Sec-Purpose": "prefetch"})
        assert preview.status_code == 200
        assert "set-cookie" not in preview.headers
    with ThreadPoolExecutor(6) as pool:
        tries = list(pool.map(lambda _: web.stranger.post(link), range(6)))
    assert sorted(each.status_code for each in tries) == [200, *[410] * 5]
    assert "has been used" in web.stranger.get(link).json()["error"]
    for secret in (link.rpartition("/")[2], web.token):
        assert world.state_files_with(secret) == []
        assert [path for path in world.state.rglob("*") if secret in path.name] == []


def test_links_and_sessions_expire_and_are_not_each_other(world, web):
    link = web.link()
    as_token = {"Authorization": f"Bearer {link.rpartition('/')[2]}"}
    assert web.stranger.get("/api/swarms", headers=as_token).status_code == 401
    assert web.stranger.post(f"/pair/{web.token}").status_code == 410

    def age(seconds):
        for path in (world.state / "web").glob("*-*"):
            os.utime(path, (time.time() - seconds,) * 2)

    age(11 * 60)
    assert web.stranger.post(link).status_code == 410
    assert answers(web.client)
    age(91 * 86400)
    assert web.client.get("/api/swarms").status_code == 401


def test_off_ends_the_server_the_sessions_and_the_links(world, web):
    link = web.link()
    checks = json.loads(world.run("swarm", "--json", "doctor").stdout)
    [check] = [each for each in checks if each["name"] == "web"]
    assert check["detail"] == f"{web.url}, paired sessions: 1"
    assert "Ended 1 session." in world.person("web", "--off")
    assert not answers(web.client)
    world.swarm("swarms")
    wait_for(lambda: not world.processes("swarm_bus.web"))
    assert "Ended 0 sessions." in world.person("web", "--off")
    world.person("web", "--detach", "--port", web.port)
    assert web.client.get("/api/swarms").status_code == 401
    assert web.stranger.post(link).status_code == 410


def test_running_it_again_gives_a_link_or_moves_the_server(world, web):
    server = world.process(SERVER)
    assert f"already served on port {web.port}" in world.person("web")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        said = world.person("web", "--port", port, code=1)
    assert f"127.0.0.1:{port}: Address already in use." in said
    assert answers(web.client)
    moved = json.loads(world.person("--json", "web", "--port", "0"))["port"]
    assert not answers(web.client)
    web.client.base_url = f"http://127.0.0.1:{moved}"
    assert answers(web.client)
    listening = [each.laddr for each in server.net_connections() if each.status == "LISTEN"]
    assert listening == [("127.0.0.1", moved)]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_in_the_foreground_it_ends_with_its_command_and_keeps_its_sessions(world, ending):
    out = world.root / "out"
    out.touch()
    orphan = "from swarm_bus.system import programs; import os, sys\n"
    orphan += "programs.become_orphan(sys.argv[1:], os.environ)"
    command = "/bin/sh", "-c", f"swarm --json web --port 0 >{out}; :"
    world.start("python", "-c", orphan, *command)
    started = json.loads(wait_for(out.read_text, 60))
    client = httpx.Client(base_url=f"http://127.0.0.1:{started['port']}", timeout=60)
    world.cleanup.enter_context(client)
    client.headers["Authorization"] = f"Bearer {client.post(started['url']).json()['token']}"
    assert answers(client)
    world.process("bin/swarm --json web").send_signal(ending)
    wait_for(lambda: not world.processes(SERVER))
    assert plugins.jobs(world.database()) == []
    world.person("web", "--detach", "--port", started["port"])
    assert answers(client)


def test_an_agent_can_neither_start_nor_end_it(world):
    for flag in ("--detach", "--off"):
        assert "Only the user" in world.person("web", flag, env=AGENT, code=1)
    with Bus(env=world.env | AGENT, pid=world.orphan()) as bus, pytest.raises(Conflict):
        bus.web.start(port=0)
    assert not (world.state / "web").exists()


def test_a_server_that_an_agent_has_revived_is_still_the_persons(world, web, alice):
    world.process(SERVER).kill()
    wait_for(lambda: not web_access.is_listening(Home(str(world.state)), web.port))
    env = AGENT | {"SWARM_AGENT_NAME": "Alice", "SWARM_NAME": "other", "ITS_OWN": "1"}
    program = "import swarm_bus, time\nwhile True: swarm_bus.Bus().close(); time.sleep(1)"
    reviver = world.start("python", "-c", program, env=env)
    wait_for(lambda: answers(web.client), 60)
    server = world.process(SERVER)
    assert not env.keys() & server.environ().keys()
    assert psutil.Process(reviver.pid) not in server.parents()
    web.client.post("/api/messages", json={"to": "Alice", "body": "hi"}).raise_for_status()
    assert [(each.sender, each.from_user) for each in alice.inbox()] == [("Human", True)]


@pytest.mark.parametrize(
    "url", ["box.ts.net", "http://box.ts.net", "https://a/b", "https://u:p@a", "https://a:99999"]
)
def test_a_public_url_is_a_private_origin(world, url):
    with pytest.raises(Invalid, match="https://"):
        world.person_bus().web.start(port=0, public_url=url)
