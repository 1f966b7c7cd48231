"""What install.sh does with things in its way. test_packaging runs it with a real installer."""

import os

import pytest

from tests.support import ROOT

# Makes an environment with a `swarm` in it, unless told to fail halfway.
UV = """
venv=$HOME/.local/share/swarm-agent-bus
mkdir -p "$venv/bin" && echo home = new >"$venv/pyvenv.cfg"
[ "$1" = pip ] || exit 0
[ -z "$CUT_SHORT" ] || exit 1
printf '#!/bin/sh\\n# swarm_bus\\necho swarm 1\\n' >"$venv/bin/swarm" && chmod +x "$venv/bin/swarm"
"""


@pytest.fixture
def install(world):
    world.script("uv", UV)
    return lambda **env: world.run(ROOT / "install.sh", env=env)


@pytest.fixture
def venv(world):
    (world.home / ".local/share").mkdir(parents=True)
    return world.home / ".local/share/swarm-agent-bus"


def test_each_program_in_the_way_is_moved_to_a_name_of_its_own(world, install):
    program = world.home / ".local/bin/swarm"
    program.parent.mkdir(parents=True)
    for text in ("first", "second"):
        program.write_text(text)
        assert "Moved the program" in install().stdout
        program.unlink()
    program.symlink_to("on-a-disk-that-is-not-mounted")
    assert f"to {program}.before.3" in install().stdout
    assert "Moved" not in install().stdout
    aside = [program.with_name(f"swarm.before{number}") for number in ("", ".2", ".3")]
    assert [path.read_text() for path in aside[:2]] == ["first", "second"]
    assert os.readlink(aside[2]) == "on-a-disk-that-is-not-mounted"


@pytest.mark.parametrize("name", ["", "notes.txt", "pyvenv.cfg"])
def test_something_else_at_the_environments_path_is_untouched(world, install, venv, name):
    (venv / name).parent.mkdir(exist_ok=True)
    (venv / name).write_text("mine")
    before = set(world.home.rglob("*"))
    done = install()
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert f"{venv} is not swarm's" in done.stderr
    assert (set(world.home.rglob("*")), (venv / name).read_text()) == (before, "mine")


def test_an_install_that_was_cut_short_can_be_run_again(install):
    assert install(CUT_SHORT="yes").returncode == 1
    assert install().returncode == 0


def test_the_environment_of_the_first_release_is_upgraded(install, venv):
    (venv / "bin").mkdir(parents=True)
    (venv / "pyvenv.cfg").write_text("home = old\n")
    (venv / "bin/swarm").write_text("from swarm_bus.cli import main\n")
    assert "Installed swarm 1" in install().stdout
