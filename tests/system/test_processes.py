"""Reading processes, above all in the way that macOS needs."""

import os
import sys

import psutil
import pytest

from swarm_bus.system import processes
from tests.support import macos

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in reads /proc")


@pytest.fixture
def kernel():
    with pytest.MonkeyPatch.context() as patch:  # undone before the world looks for its processes
        yield macos.pretend(patch)


@pytest.fixture
def shell(tmux):
    return open_shell(tmux)


def open_shell(tmux):
    pane = tmux.open()
    pane.shows("$")
    pid, tty = tmux.show(pane.id, "#{pane_pid} #{pane_tty}").split()
    return int(pid), tty


def test_both_ways_of_reading_a_process_agree(shell, kernel):
    pid, _ = shell
    linux = processes._from_proc(pid)
    assert processes.look(pid)[3:] == linux[3:]
    assert processes.foreground_group(pid) == linux.group == pid
    assert processes.environment(pid)["PS1"] == "$ "


def test_a_tab_opened_since_the_first_look_has_its_tty(tmux, kernel):
    psutil._psposix.get_terminal_map.cache_clear()
    processes.look(os.getpid())
    pid, tty = open_shell(tmux)
    assert processes.look(pid).tty == os.stat(tty).st_rdev


def test_on_linux_too_a_new_tab_has_its_tty_path(tmux):
    psutil._psposix.get_terminal_map.cache_clear()
    processes.tty_path(os.getpid())
    pid, tty = open_shell(tmux)
    assert processes.tty_path(pid) == tty


@pytest.mark.parametrize("correction", [-3600, 2])
def test_a_clock_correction_ends_no_process(shell, kernel, correction):
    pid, _ = shell
    key = processes.look(pid).key
    kernel.correction = correction
    assert processes.find(key).key == key


@pytest.mark.parametrize("earlier", [0.01, 1, 3600])
def test_the_heir_to_a_pid_is_another_process(shell, kernel, earlier):
    pid, _ = shell
    assert processes.find(f"{pid}@{float(processes.look(pid).started) - earlier:.2f}/") is None


@pytest.mark.parametrize("refusal", [ProcessLookupError, PermissionError, OSError, SystemError])
def test_a_process_that_withholds_its_arguments_is_alive_and_still_a_shell(shell, kernel, refusal):
    pid, _ = shell
    whole = processes.look(pid)
    kernel.withheld[pid] = refusal()
    assert processes.find(whole.key).is_prompt
    assert [process.pid for process in processes.lineage(pid)][:2] == [pid, whole.parent]
    assert processes.environment(pid) == {}


def test_a_process_that_has_ended_has_no_foreground(world, kernel):
    ended = world.start("true")
    ended.wait()
    assert processes.look(ended.pid) is None
    assert processes.look(processes.foreground_group(ended.pid)) is None
