"""`swarm web`, started by the person and paired."""

import json

import httpx


class Web:
    def __init__(self, world, *options):
        self.world = world
        started = json.loads(world.person("--json", "web", "--detach", "--port", "0", *options))
        self.port = started["port"]
        self.url = f"http://127.0.0.1:{self.port}"
        self.stranger = self.new_client()
        self.token = self.stranger.post(httpx.URL(started["url"]).path).json()["token"]
        self.client = self.new_client(headers={"Authorization": f"Bearer {self.token}"})

    def new_client(self, **options):
        client = httpx.Client(base_url=self.url, timeout=60, verify=False, **options)
        return self.world.cleanup.enter_context(client)

    def link(self):
        """A new link that pairs one browser."""
        return json.loads(self.world.person("--json", "web", "--detach"))["url"]

    def pair(self, page):
        """Pair a Playwright page, and return the address under which it sees the page."""
        page.goto(self.link())
        page.get_by_role("button", name="Pair this browser").click()
        page.wait_for_url("**/b/*/")
        return page.url.removesuffix("/")
