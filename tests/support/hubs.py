"""Real NATS servers, and machines that are state folders of their own."""

import json
import os
import subprocess
from contextlib import suppress

import psutil

from swarm_bus import Bus
from swarm_bus.errors import TransportError
from tests.support import need, wait_for
from tests.support.ports import free_port
from tests.support.world import OUTER_ENV

TOKEN = "s3cret-of-the-hub"
SEARCH_PATH = os.pathsep.join([OUTER_ENV.get("PATH", ""), "/usr/sbin"])


def unmarked(value):
    """Records without `remote`, which rightly differs from one machine to another."""
    if hasattr(value, "_asdict"):
        fields = value._asdict().items()
        return value._make(False if name == "remote" else unmarked(item) for name, item in fields)
    return type(value)(map(unmarked, value)) if isinstance(value, list | tuple) else value


class Server:
    def __init__(self, world, **settings):
        self.world = world
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.folder = world.root / f"nats-{self.port}"
        self.folder.mkdir()
        self.settings = {
            "server_name": f"n{self.port}",
            "listen": f"127.0.0.1:{self.port}",
            "authorization": {"token": TOKEN},
            "jetstream": {"store_dir": str(self.folder)},
            **settings,
        }
        self.start()

    def start(self):
        config = self.folder / "nats.conf"
        stated = {key: value for key, value in self.settings.items() if value is not None}
        config.write_text(json.dumps(stated, indent=1))
        log = self.folder / "log"
        log.write_text("")
        argv = need("nats-server", SEARCH_PATH), "--config", config, "--log", log
        self.process = self.world.start(*argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for(lambda: "Server is ready" in log.read_text(), explain=log.read_text)

    def kill(self):
        self.process.kill()
        self.process.wait()


def cluster(world, size=3, **settings):
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(size)]
    routes = [f"nats://{address}" for address in addresses]
    return [
        Server(world, cluster={"name": "c", "listen": address, "routes": routes}, **settings)
        for address in addresses
    ]


class Machine:
    def __init__(self, world, name):
        self.world, self.name = world, name
        self.state = world.root / f"state of {name}"
        self.env = {"SWARM_HOME": str(self.state), "HUB_TOKEN": TOKEN}
        self._buses = []

    def bus(self, name=None, swarm=None, **options):
        bus = Bus(swarm=swarm, name=name, env=self.world.env | self.env, **options)
        self.world.cleanup.callback(bus._db.close)
        self._buses.append(bus)
        return bus

    def member(self, name, swarm=None):
        bus = self.bus(name, swarm)
        bus.join(name, headless=True)
        return bus

    def person(self):
        return self.bus("Human", pid=self.world.orphan())

    def link(self, server, **options):
        self.bus().links.link(server.url, token_env="HUB_TOKEN", machine=self.name, **options)
        return self

    def link_once_ready(self, server, **options):
        """A cluster first has to choose its leaders."""

        def attempt():
            with suppress(TransportError):
                return self.link(server, **options)

        return wait_for(attempt, timeout=90)

    def swarm(self, *args, **options):
        return self.world.swarm(*args, env=self.env, **options)

    def standing(self):
        [link] = self.bus().links.list()
        return link

    def log(self):
        path = self.state / "swarm.log"
        return path.read_text() if path.exists() else ""

    def workers(self):
        return self.world.processes(f"swarm_bus.cluster {self.state}")

    def switch_off(self):
        """Leave nothing that has the state folder open."""
        for bus in self._buses:
            bus._db.close()
        while left := self.world.processes(str(self.state)):
            for process in left:
                with suppress(psutil.Error):
                    process.kill()

    def kill_link(self):
        for process in self.workers():
            process.kill()
        wait_for(lambda: not self.workers())
