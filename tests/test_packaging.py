"""Installing as a user would, outside the checkout."""

import shutil
import sys
import zipfile

import pytest

from tests.support import ROOT, jobs, need
from tests.support.agents import Hosts
from tests.support.world import OUTER_ENV, VENV_BIN

ANSWER = "[SWARM from Bob]: reviewed"
# What the package installers need in order to reach their index from this machine.
NETWORK = {
    name: value
    for name, value in OUTER_ENV.items()
    if name.startswith(("PIP_", "UV_", "SSL_")) or name.upper().endswith(("_PROXY", "_CA_BUNDLE"))
}


@pytest.fixture
def clone(world):
    """The working tree as a repository of its own, in a folder with a space in its name."""
    folder = world.root / "my clone"
    ignored = shutil.ignore_patterns(".*", "__pycache__", "tests")
    shutil.copytree(ROOT, folder, ignore=ignored)
    world.commit({}, folder)
    return folder


def succeed(world, *argv, env=None):
    done = world.run(*argv, env=NETWORK | (env or {}), timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.agents
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.thorough)])
def test_an_installed_package_runs_the_demo_and_the_three_jobs(world, clone, source):
    if source == "wheel":
        built = world.run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=clone)
        assert built.returncode == 0, built.stderr
        target = shutil.move(next((clone / "dist").glob("*.whl")), world.root)
    else:
        target = f"git+file://{clone.rename(world.root / 'repository')}"
    venv = world.root / "venv"
    succeed(world, sys.executable, "-m", "venv", venv)
    succeed(world, venv / "bin/pip", "install", "--quiet", target)
    shutil.rmtree(clone, ignore_errors=True)
    assert ANSWER in succeed(world, venv / "bin/swarm", "demo")
    assert not world.state.exists()
    assert "swarm.toml" in succeed(world, venv / "bin/swarm", "init", "review")
    refusal = world.run(venv / "bin/swarm", "link", "127.0.0.1:9").stderr
    succeed(world, "sh", "-c", refusal.partition("with pip: ")[2])  # which needs no clone
    succeed(world, venv / "bin/python", "-c", "import nats")

    hosts = Hosts(world)  # only now, since this cuts the network off
    (world.bin / "swarm").symlink_to(venv / "bin/swarm")  # ahead of the checkout's
    world.commit({"a.py": "x = 1\n"})
    world.swarm("install", "--host", "claude", "--host", "codex")
    assert str(venv) in (world.home / ".claude/swarm/hook.sh").read_text()
    jobs.two_agents_talk(world, hosts)
    jobs.a_team_works_overnight(world, hosts)
    jobs.a_team_reviews(world, hosts)


def test_the_wheel_holds_the_pages_files(world, clone):
    built = world.run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=clone)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next((clone / "dist").glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if name.startswith("swarm_bus/web/")}
    files = (path for path in (clone / "swarm_bus/web").rglob("*") if path.is_file())
    assert packed == {str(path.relative_to(clone)) for path in files}
    assert "swarm_bus/web/door/door.html" in packed


@pytest.mark.parametrize("python", ["3.11", "3.14"])
@pytest.mark.parametrize("system", ["apple-darwin", "manylinux_2_28"])
@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
def test_the_lock_needs_no_compiler(world, processor, system, python):
    target = [f"--python-platform={processor}-{system}", f"--python-version={python}"]
    wheels = ["--only-binary=:all:", "--no-binary=nkeys"]  # it is plain Python, and has no wheel
    compile = [need("uv", str(VENV_BIN)), "pip", "compile", "--no-python-downloads"]
    pinned = succeed(world, *compile, ROOT / "requirements.lock", *target, *wheels)
    assert "cryptography==" in pinned


def test_the_install_script(world, clone):
    world.script("python3", f'exec {sys.executable} "$@"')
    path = world.env["PATH"].replace(f"{VENV_BIN}:", "")
    said = succeed(world, clone / "install.sh", "--demo", env={"PATH": path})
    assert ANSWER in said
    assert f'export PATH="{world.home}/.local/bin:$PATH"' in said
    shutil.rmtree(clone)
    assert succeed(world, world.home / ".local/bin/swarm", "--version").startswith("swarm ")


def test_the_demo_leaves_nothing_and_does_without_tmux(world):
    assert "Bob's pane" in world.swarm("demo")
    assert ANSWER in world.swarm("demo", env={"PATH": str(VENV_BIN)})
    assert not world.state.exists()
