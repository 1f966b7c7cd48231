"""What a member leaves running ends with it."""

import os
import signal
import sys

import psutil
import pytest

from swarm_bus.store import agent_table
from swarm_bus.system import children, processes
from swarm_bus.system.programs import MARK
from tests.support import macos, wait_for
from tests.support.runs import finish, write_team
from tests.support.terminals import TmuxServer

# As a host's shell tool leaves it: in a session of its own, whose shell has ended.
SERVE = "setsid sh -c '{} sleep 600 >/dev/null 2>&1 & echo $! >> ~/servers'"


def servers(world, count):
    path = world.home / "servers"
    wait_for(lambda: path.exists() and len(path.read_text().split()) == count)
    pids = [int(pid) for pid in path.read_text().split()]
    for process in (psutil.Process(pid) for pid in pids if processes.look(pid)):
        world.cleanup.callback(lambda process=process: process.is_running() and process.kill())
    return pids


def bring_up(world, tmux, wrapper="", **keys):
    command = ["sh", "-c", f"{SERVE.format(wrapper)}; exec cat"]
    write_team(world, {"name": "Dev", "command": command, **keys})
    tmux.open()
    world.swarm("up", env=tmux.outside)
    [server] = servers(world, 1)
    assert processes.look(server)
    return server


@pytest.mark.parametrize("ending", [["down"], ["stop", "Dev"]], ids=" ".join)
def test_a_server_has_ended_once_its_member_is_stopped(world, tmux, ending):
    bystander = world.orphan()
    server = bring_up(world, tmux)
    world.swarm(*ending)
    assert not processes.look(server)
    assert processes.look(bystander)


def test_a_server_has_ended_before_its_crashed_member_starts_again(world, tmux):
    server = bring_up(world, tmux)
    dev = agent_table.find(world.database(), "t", "Dev")
    os.kill(processes.pid_of(dev.binding.process), signal.SIGKILL)
    _, second = servers(world, 2)
    assert not processes.look(server)
    assert processes.look(second)


def test_a_server_ends_when_the_user_closes_the_tab(world, tmux):
    server = bring_up(world, tmux)
    [pane] = [pane for pane in tmux.panes() if pane.title() == "t/Dev"]
    world.run("tmux", "-S", tmux.socket, "kill-pane", "-t", pane.id)
    wait_for(lambda: not processes.look(server))


def test_one_whose_variables_are_hidden_is_known_by_its_worktree(world, tmux):
    world.commit({"a": "a"})
    server = bring_up(world, tmux, "env -i", worktree=True)
    world.swarm("down", "--clean")
    assert not processes.look(server)


def test_one_whose_variables_are_hidden_does_not_outlive_a_run(world):
    script = "env -i sleep 600 >/dev/null 2>&1 & echo $! > ~/servers"
    write_team(world, {"name": "Dev", "command": ["sh", "-c", script]})
    finish(world, "--prompt", "go")
    assert not processes.look(*servers(world, 1))


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in reads /proc")
def test_on_macos_a_process_that_withholds_its_variables_is_no_obstacle(world):
    bystander = world.orphan()
    script = "(sleep 600 & echo $! > ~/servers); exec sleep 600"
    member = world.start("sh", "-c", script, env={MARK: "ours"}, start_new_session=True)
    [server] = servers(world, 1)
    with pytest.MonkeyPatch.context() as patch:
        kernel = macos.pretend(patch)
        kernel.pids = lambda: [os.getpid(), bystander, member.pid, server]
        patch.setattr(psutil._psplatform, "pids", kernel.pids)
        kernel.withheld = dict.fromkeys([bystander, server], SystemError())
        patch.setattr(psutil, "_pmap", {})
        patch.setattr(psutil, "_ppid_map", dict)
        children.end_marked(["ours"])
    assert member.wait(10) == -signal.SIGTERM
    assert not processes.look(server)
    assert processes.look(bystander)


def test_a_server_from_claude_codes_shell_tool_ends_with_it(world, hosts):
    world.swarm("install", "--host", "claude")
    world.script("serve", "sleep 600 >/dev/null 2>&1 & echo $! >> ~/servers")
    dev = {"name": "Dev", "prompt": "RUN{{serve}}", "allowed_tools": ["Bash(serve)"]}
    write_team(world, dev)
    tmux = TmuxServer(world)
    tmux.open()
    world.swarm("up", env=tmux.outside)
    [server] = servers(world, 1)
    assert processes.look(server)
    world.swarm("down")
    assert not processes.look(server)
