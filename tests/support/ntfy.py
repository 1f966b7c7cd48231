"""A real ntfy on loopback, and the person's phone: a client that does what the app does."""

import json
import os
import re
import subprocess
from contextlib import suppress

import httpx

from tests.support import CACHE, need, wait_for
from tests.support.ports import free_port
from tests.support.world import OUTER_ENV


class Ntfy:
    def __init__(self, world, *, auth=False, **settings):
        """`settings` are the server's, such as `visitor_request_limit_burst`."""
        self.world = world
        self._program = need("ntfy", os.pathsep.join([str(CACHE / "ntfy/bin"), OUTER_ENV["PATH"]]))
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.topic = self.token = None
        config = world.root / f"ntfy-{port}.yml"
        config.touch()
        self._settings = {
            "config_file": config,
            "listen_http": f"127.0.0.1:{port}",
            "base_url": self.url,
            "cache_file": world.root / f"ntfy-{port}.db",
            "visitor_request_limit_burst": 100_000,
            **settings,
        }
        if auth:
            self._settings["auth_file"] = world.root / f"ntfy-{port}-users.db"
            self._settings["auth_default_access"] = "deny-all"
        self._session = httpx.Client(trust_env=False, verify=False, timeout=30)
        world.cleanup.callback(self._session.close)
        self.start()
        if auth:
            self.admin("user", "add", "me", NTFY_PASSWORD="not-a-secret-1")
            self.admin("access", "me", "swarm-*", "read-write")
            self.token = re.search(r"tk_\w+", self.admin("token", "add", "me"))[0]

    def _env(self):
        return {f"NTFY_{name.upper()}": str(value) for name, value in self._settings.items()}

    def start(self, **settings):
        self._settings |= settings
        nothing = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
        self._process = self.world.start(self._program, "serve", env=self._env(), **nothing)
        wait_for(self._answers)

    def _answers(self):
        with suppress(httpx.TransportError):
            return self._session.get(f"{self.url}/v1/health").is_success

    def stop(self):
        self._process.kill()
        self._process.wait()

    def admin(self, *args, **env):
        done = self.world.run(self._program, *args, env=self._env() | env)
        assert not done.returncode, done.stderr
        return done.stdout + done.stderr

    def pair(self, *args, **options):
        paired = self.world.person("phone", "--server", self.url, "--json", *args, **options)
        self.topic = json.loads(paired)["topic"]
        return self

    def events(self, **query):
        """All that the server has for the phone, but the test."""
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        url = f"{self.url}/{self.topic}/json"
        answer = self._session.get(url, params={"poll": 1, **query}, headers=headers)
        events = map(json.loads, answer.raise_for_status().text.splitlines())
        return [each for each in events if each.get("sequence_id") != "test"]

    def shown(self, containing=""):
        """The notifications that stand, after any have been replaced or withdrawn."""
        latest = {each.get("sequence_id", each["id"]): each for each in self.events()}
        standing = [each for each in latest.values() if each["event"] == "message"]
        return [each for each in standing if containing in f"{each['title']}\n{each['message']}"]

    def shows(self, text, timeout=30):
        return wait_for(
            lambda: self.shown(text), timeout, lambda: f"{self.events()}\n{self.world.log()}"
        )[-1]

    def tap(self, notification, label, body=None):
        [button] = [each for each in notification["actions"] if each["label"] == label]
        assert button["url"].startswith(f"{self.url}/")
        headers = button.get("headers")
        self._session.request(
            button["method"], button["url"], content=body or button["body"], headers=headers
        ).raise_for_status()


def labels(notification):
    return [button["label"] for button in notification.get("actions", [])]
