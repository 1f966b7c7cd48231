"""The supervisor as a process, over scripted agents."""

import json
import os
import signal
import time

import psutil
import pytest

from swarm_bus.store import agent_table, alert_table, lease_table, swarm_table
from swarm_bus.supervisor.watch import Watch
from swarm_bus.system import processes
from tests.support import wait_for
from tests.support.hooked import fire
from tests.support.puppet import Puppet

QUICK = "stall_after = 2\nretry_after = 1\n"


def supervisors(world):
    return world.processes("swarm_bus.supervisor")


def alerts(world):
    return alert_table.open_in(world.database(), None)


def await_alert(world, kind):
    [alert] = wait_for(lambda: alerts(world), explain=world.log)
    assert alert.kind == kind
    return alert


def pid_of(world, name):
    process = agent_table.find(world.database(), "default", name).binding.process
    return process and processes.may_be_alive(process) and processes.pid_of(process)


def kill_supervisor(world):
    [supervisor] = wait_for(lambda: supervisors(world))
    supervisor.kill()
    wait_for(lambda: not supervisors(world))


@pytest.fixture
def hooked(world, tmux):
    world.swarm("install", "--host", "claude")
    return Puppet(world, tmux.open()).join("Bob")


@pytest.fixture
def team(world, tmux, stub):
    """Brings up Dev, a stub that is always busy."""

    def up(settings="", member=""):
        text = f'{settings}\n[[agents]]\nname = "Dev"\n{member}'
        (world.project / "swarm.toml").write_text(text)
        tmux.open()
        world.swarm("-s", "default", "up", env=tmux.outside)

    return up


def test_headless_members_start_none(world, alice, bob):
    alice.tasks.add("plain", to="Bob")
    world.swarm("members")
    assert swarm_table.wanting_supervisor(world.database()) == []
    assert supervisors(world) == []


def test_there_is_one_and_it_ends_with_its_last_member(world, puppet, alice):
    [first] = wait_for(lambda: supervisors(world))
    world.swarm("members")
    assert supervisors(world) == [first]
    puppet.quit()
    wait_for(lambda: not supervisors(world))
    world.swarm("--as", "Alice", "send", "Bob", "anyone?")
    assert supervisors(world) == []


def test_a_command_or_a_hook_revives_it(world, hooked):
    kill_supervisor(world)
    world.swarm("swarms")
    kill_supervisor(world)
    fire(hooked, "stop")
    assert len(supervisors(world)) == 1


@pytest.mark.parametrize("command", [["reset"], ["delete", "default"]])
def test_it_ends_with_its_swarm(world, puppet, command):
    wait_for(lambda: supervisors(world))
    world.swarm(*command, "--yes")
    wait_for(lambda: not supervisors(world))
    assert (world.log(), swarm_table.wanting_supervisor(world.database())) == ("", [])


def test_a_death_ends_leases_and_alerts_until_the_work_is_seen_to(world, puppet, alice):
    note = world.root / "announced"
    world.configure(f'notify = ["sh", "-c", "cat >> {note}"]')
    alice.tasks.add("parser", to="Bob")
    puppet.run("swarm", "lease", "src")
    world.database().update("agents", 1, heartbeat=0)
    puppet.quit()
    assert [member.name for member in alice.members()] == ["Bob", "Alice"]
    alert = await_alert(world, "died")
    assert (alert.agent, alert.task) == ("Bob", 1)
    assert lease_table.unexpired(world.database(), 1) == []
    assert [message.body for message in alice.inbox()] == [alert.text]
    wait_for(lambda: not supervisors(world))
    assert json.loads(note.read_text())["id"] == alert.id
    alice.tasks.cancel(1)
    wait_for(lambda: not alerts(world))


def test_a_crash_is_mended_three_times_and_then_reported(world, team):
    world.configure("retry_after = 1")
    team()
    pane = world.pane_of("Dev")
    for _ in range(4):
        pid = wait_for(lambda: pid_of(world, "Dev"))
        assert (world.pane_of("Dev"), alerts(world)) == (pane, [])
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: pid_of(world, "Dev") != pid)  # noqa: B023
    assert "signal 9, after 3 restarts" in await_alert(world, "died").text
    wait_for(lambda: not supervisors(world))
    world.swarm("restart", "Dev")
    wait_for(lambda: not alerts(world))


@pytest.mark.parametrize("ending", ["exit", "closed tab", "crash", "crash, and tab closed"])
def test_what_is_not_restarted(world, team, tmux, alice, ending):
    team(member="restart = false" if ending == "crash" else "")
    alice.tasks.add("parser", to="Dev")
    [supervisor] = wait_for(lambda: supervisors(world))
    with world.database().write():  # so that it does not freeze with the lock
        supervisor.suspend()
    [tab] = [pane for pane in tmux.panes() if pane.title() == "default/Dev"]
    if ending == "exit":
        tab.type("\x04")
    if ending.startswith("crash"):
        os.kill(pid_of(world, "Dev"), signal.SIGKILL)
        tab.shows("swarm restart Dev")
    if "tab" in ending:
        tab.kill()
        wait_for(lambda: not world.processes("launch.keeper"))
    supervisor.resume()
    assert 'task 1 "parser"' in await_alert(world, "died").text
    wait_for(lambda: not supervisors(world))
    assert "restart" not in [event.type for event in alice.events(0, timeout=0)]


def test_a_crash_revives_it(world, team):
    team()
    pid = pid_of(world, "Dev")
    kill_supervisor(world)
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: pid_of(world, "Dev") not in (pid, None, False))


def test_work_left_by_the_last_agent_alerts_until_it_is_seen_to(world, puppet, alice):
    alice.tasks.add("parser")
    puppet.quit()
    assert "No agent is running" in await_alert(world, "stalled").text
    wait_for(lambda: not supervisors(world))
    world.person("task", "cancel", "1")
    wait_for(lambda: not alerts(world))


def test_mail_behind_a_draft_alerts(world, puppet, alice):
    world.configure(QUICK)
    puppet.set(draft="half a thought")
    alice.send("Bob", "hello")
    assert "draft in the input box" in await_alert(world, "stalled").text


def test_a_restart_that_cannot_be_made_says_why(world, team):
    (folder := world.project / "part").mkdir()
    team(member='cwd = "part"')
    folder.rmdir()
    os.kill(pid_of(world, "Dev"), signal.SIGKILL)
    assert str(folder) in await_alert(world, "died").text
    wait_for(lambda: not supervisors(world))


def test_one_reminder_survives_the_supervisors_death(world, puppet, alice):
    world.configure(QUICK)
    alice.tasks.add("parser", to="Bob")
    puppet.hears("You are idle")
    kill_supervisor(world)
    world.swarm("swarms")
    alert = await_alert(world, "stalled")
    assert "".join(puppet.prompts()).count("You are idle") == 1
    assert [message.body for message in alice.inbox()] == [alert.text]
    puppet.run("swarm", "task", "done", "1")
    wait_for(lambda: not alerts(world))


@pytest.mark.parametrize(("mode", "kind"), [("dialog", "dialog"), ("busy", "stalled")])
def test_a_screen_that_stands_still_alerts_and_gets_no_key(world, puppet, mode, kind):
    world.configure(QUICK)
    puppet.set(mode=mode)
    assert await_alert(world, kind).agent == "Bob"
    puppet.set(mode="idle")
    wait_for(lambda: not alerts(world))
    assert puppet.keystrokes() == ""


def test_a_tool_call_is_a_sign_of_life(world, hooked):
    watch = Watch(world.database(), 1)
    [before] = watch.facts(time.time()).members
    fire(hooked, "tool")
    [after] = watch.facts(time.time()).members
    assert after.active_at > before.active_at


def test_a_pause_of_the_supervisor_counts_as_sleep(world, puppet):
    world.configure("stall_after = 7")
    puppet.set(mode="busy")
    [supervisor] = wait_for(lambda: supervisors(world))
    wait_for(lambda: supervisor.status() == psutil.STATUS_SLEEPING and supervisor.open_files()[2:])
    supervisor.suspend()
    time.sleep(8)  # the length of the sleep is what is tested
    woke_at = time.time()
    supervisor.resume()
    assert await_alert(world, "stalled").since.timestamp() >= woke_at + 7


def test_a_deadline_is_watched_in_a_headless_swarm(world, alice, bob):
    alice.tasks.add("parser", to="Bob", deadline=1)
    assert await_alert(world, "overdue").task == 1
    wait_for(lambda: not supervisors(world))
    assert "was due" in alice.inbox()[0].body
    bob.tasks.done(1)
    wait_for(lambda: not alerts(world))


def test_an_autonomous_team_is_given_its_tasks_one_at_a_time(world, team, puppet, alice):
    team('coordination = "Autonomous"')
    for title in ("first", "second"):
        alice.tasks.add(title)
    puppet.hears('Task 1 "first" is assigned to you')
    assert [task.owner for task in alice.tasks.list()] == ["Bob", None]
    puppet.run("swarm", "task", "reject", "1", "not my field")
    puppet.hears('Task 2 "second" is assigned to you')
    assert [task.owner for task in alice.tasks.list()] == [None, "Bob"]


def test_an_unknown_coordination_is_refused(world, stub):
    (world.project / "swarm.toml").write_text('coordination = "auto"\n[[agents]]\nname = "Dev"')
    assert 'Line 1: "coordination" is "managed" or' in world.swarm("up", code=1)


def test_a_failure_that_a_hook_reports_holds_mail_until_the_model_answers(world, hooked, alice):
    world.configure("retry_after = 1")
    fire(hooked, "fail", error="rate_limit", last_assistant_message="API Error: 429")
    assert alice.member("Bob").state == "failed"
    assert alice.send("Bob", "held back").deliveries[0].reason.endswith("failed: API Error: 429")
    hooked.hears("Continue where you left off")
    [prompt] = hooked.prompts()
    assert "held back" not in prompt + fire(hooked, "prompt", prompt=prompt)
    assert "held back" in fire(hooked, "stop")


def test_after_a_final_error_the_persons_mail_tries_again(world, hooked):
    fire(hooked, "fail", error="authentication_failed", last_assistant_message="Please log in")
    assert "Please log in" in await_alert(world, "failed").text
    assert hooked.prompts() == []
    world.bus("Human").send("Bob", "continue")
    hooked.hears("Continue where you left off")
    fire(hooked, "stop")
    wait_for(lambda: not alerts(world))


def test_broken_settings_do_not_end_the_watch(world, puppet, alice):
    alice.tasks.add("parser", to="Bob")
    world.configure("stall_after = soon")
    puppet.quit()
    await_alert(world, "died")
