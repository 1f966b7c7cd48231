import os
import signal
import sys
from unittest import mock

import psutil
import pytest
from hypothesis import HealthCheck, settings

from swarm_bus.delivery import dispatch
from swarm_bus.store import migrations
from swarm_bus.system.background import Worker
from swarm_bus.system.paths import Home
from swarm_bus.terminals.base import ReadsAndTypes
from tests.support import ROOT, warm
from tests.support.agents import Hosts
from tests.support.drivers import DRIVERS, drivers_with
from tests.support.gitea import Gitea, server
from tests.support.github import GitHub
from tests.support.host_drivers import HOST_DRIVERS
from tests.support.puppet import Puppet
from tests.support.stubs import STUB
from tests.support.terminals import TmuxServer
from tests.support.web import Web
from tests.support.world import World

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A background job ignores Ctrl-C, and one under nohup a hang-up. Every program would inherit that.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)


def _keep_sqlites_locks(event, args):
    """Closing any descriptor of a file drops the process's locks on it, and so SQLite's.

    Another process may then empty the -shm file that is mapped here, which ends pytest by SIGBUS.
    """
    if event == "open" and str(args[0]).endswith(("swarm.db", "swarm.db-shm")):
        in_use = [file.path for file in psutil.Process().open_files()]
        assert os.path.realpath(args[0]) not in in_use, f"Have another process read {args[0]}."


sys.addaudithook(_keep_sqlites_locks)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="Add the tests in tests/slow.txt.")
    parser.addoption("--thorough", action="store_true", help="Run every test, on every host.")


@pytest.hookimpl(tryfirst=True)  # before -m looks at the marks
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "hosts" in item.fixturenames:
            item.add_marker(pytest.mark.agents)
    if not config.getoption("thorough"):
        slow = set() if config.getoption("slow") or _names_tests(config) else _slow_tests()
        left_out = {
            item
            for item in items
            if _is_for_a_thorough_run(item) or item.nodeid.partition("[")[0] in slow
        }
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


def _slow_tests():
    return set((ROOT / "tests/slow.txt").read_text().splitlines())


def _names_tests(config):
    """Whoever names a file or a test wants it run, however slow it is."""
    return config.args_source == pytest.Config.ArgsSource.ARGS or config.getoption("keyword")


def _is_for_a_thorough_run(item):
    """A slow host takes only those of the shared tests that are marked `every_host`."""
    if item.get_closest_marker("thorough"):
        return True
    is_shared = "hosts" in item.fixturenames and hasattr(item, "callspec")
    if not is_shared or item.get_closest_marker("every_host"):
        return False
    words = item.callspec.id.split("-")
    return any(HOST_DRIVERS[word].is_slow for word in words if word in HOST_DRIVERS)


@pytest.fixture(autouse=True)
def world(monkeypatch):
    """No test sees the real home or environment, not even through the API in this process."""
    made = World(quick=True)
    monkeypatch.chdir(made.project)
    monkeypatch.setattr(migrations, "upgrade", warm.copy_or_upgrade)
    with mock.patch.dict(os.environ, made.env, clear=True):
        yield made
        log = made.log()
        made.close()
    assert "Traceback" not in log or made.expects_faults, log


@pytest.fixture
def unsupervised(world):
    """Keep the first swarm's supervisor away, which would mend what a test breaks on purpose."""
    worker = Worker.begin(Home(str(world.state)), dispatch.supervisor_for(1))
    world.cleanup.callback(worker.end)


@pytest.fixture
def hosts(world):
    return Hosts(world)


@pytest.fixture
def tmux(world):
    return TmuxServer(world)


@pytest.fixture(params=drivers_with(ReadsAndTypes))
def terminal(request, world):
    """The user's side of each terminal that can be typed into."""
    _, start = DRIVERS[request.param]
    return start(world)


@pytest.fixture
def alice(world):
    return world.member("Alice")


@pytest.fixture
def bob(world):
    return world.member("Bob")


@pytest.fixture
def puppet(world, tmux):
    """A scripted agent in tmux, joined as Bob."""
    return Puppet(world, tmux.open()).join("Bob")


@pytest.fixture
def stub(world):
    """Something that passes for both hosts, for spawning."""
    for name in ("claude", "codex"):
        world.script(name, STUB)


@pytest.fixture
def web(world):
    """`swarm web` in the background, with a paired client."""
    return Web(world)


@pytest.fixture(scope="session")
def gitea_server():
    with server() as running:
        yield running


@pytest.fixture
def gitea(world, gitea_server):
    """A repository on a real Gitea, as the project's `origin`."""
    return Gitea(world, gitea_server)


@pytest.fixture
def github(world):
    """The same on a stand-in for GitHub."""
    return GitHub(world)


@pytest.fixture(params=["gitea", "github"])
def forge(request):
    return request.getfixturevalue(request.param)
