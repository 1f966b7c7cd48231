"""The real Codex with an expired ChatGPT login, whose refresh token may be used only once."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from swarm_bus.hosts.codex import server
from tests.support import wait_for
from tests.support.runs import finish, write_team


def tokens(expiry, refresh):
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a", "chatgpt_user_id": "u"}
    claims = json.dumps({"exp": int(expiry), "https://api.openai.com/auth": account})
    token = f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.x"
    return {"id_token": token, "access_token": token, "refresh_token": refresh}


@pytest.fixture
def spent(world, hosts):
    """The refresh tokens that a slow login server on loopback has been given."""
    given = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            given.append(asked["refresh_token"])
            time.sleep(2)
            body = json.dumps(tokens(time.time() + 9999, "second")).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    login = world.cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    Thread(target=login.serve_forever, args=(0.02,), daemon=True).start()
    world.cleanup.callback(login.shutdown)
    world.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"http://127.0.0.1:{login.server_port}"
    config = world.home / ".codex/config.toml"
    text = config.read_text().replace('env_key = "MOCK_API_KEY"', "requires_openai_auth = true")
    config.write_text(f'chatgpt_base_url = "http://127.0.0.1:9"\n{text}')
    expired = {"tokens": tokens(1, "first") | {"account_id": "a"}, "auth_mode": "chatgpt"}
    auth = json.dumps(expired | {"last_refresh": "2020-01-01T00:00:00Z"})
    (world.home / ".codex/auth.json").write_text(auth)
    return given


def test_servers_start_one_at_a_time(world, spent):
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(server.listed_hooks, [world.env] * 2)) == [[], []]
    assert spent == ["first"]


def test_a_run_renews_it_once(world, spent):
    write_team(world, {"name": "Lead", "agent": "codex"})
    finish(world, "--prompt", "hello")
    assert spent == ["first"]


def test_a_team_in_tabs_renews_it_once(world, spent):
    auth = world.home / ".codex/auth.json"
    write_team(world, *({"name": name, "agent": "codex"} for name in ("One", "Two")))
    world.run("swarm", "up")  # both then exit, as there is no server for the account
    wait_for(lambda: "second" in auth.read_text())
    assert spent == ["first"]
