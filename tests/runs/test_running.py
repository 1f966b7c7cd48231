"""Runs, with shell scripts for members: each gets its words on stdin, and answers on stdout."""

import json
import os
import signal
import sys

import pytest

from swarm_bus.launch import program
from tests.support import wait_for
from tests.support.peers import Echo
from tests.support.ports import free_port
from tests.support.runs import assert_nothing_runs, finish, report, write_team

HANG = "env -i setsid sleep 600 & (setsid sleep 600 &); touch ~/began; sleep 600"


def member(name, script, **keys):
    return {"name": name, "command": ["sh", "-c", f"heard=$(cat); {script}"], **keys}


def on(cases):
    """A script that does one thing or another, by what it has heard."""
    branches = " ".join(f"*'{words}'*) {action};;" for words, action in cases.items())
    return f"case $heard in {branches} esac"


def hanging(world, *args):
    """A run whose member has begun a long turn, and ends the next one at once."""
    write_team(world, member("A", f"[ ! -e ~/began ] || exec echo back; {HANG}"))
    running = world.start("swarm", "run", "--prompt", "go", *args)
    wait_for((world.home / "began").exists)
    return running


def test_the_result_goes_to_stdout_and_progress_to_stderr(world):
    lead = on({"the job": "swarm send Dev 6x7 >&2; echo asked", "it is 42": "echo The answer: 42"})
    write_team(
        world,
        member("Lead", lead),
        member("Dev", "swarm send Lead it is 42 >&2; echo told"),
        member("Spare", "touch ~/woken"),
    )
    done = finish(world, "--prompt", "the job")
    assert done.stdout == "The answer: 42\n"
    assert "Dev: says: told" in done.stderr
    assert done.stderr.endswith("Run 1 is done.\n")
    assert not (world.home / "woken").exists()
    found = world.json("report", "--run", "1")
    assert (found["state"], found["result"]) == ("done", "The answer: 42")
    assert found["agents"][1:] == [
        {"name": "Dev", "result": "told", "usage": None},
        {"name": "Spare", "result": None, "usage": None},
    ]
    assert "Dev's last answer".upper() in world.swarm("report", "--run", "1")
    assert [message["body"] for message in world.json("log")] == ["6x7", "it is 42"]


def test_outputs(world):
    write_team(world, member("A", r"printf 'hi @all \033[2J\n'"), member("B", "echo b", prompt="x"))
    go = "--prompt", "go"
    assert finish(world, *go, "--output", "all").stdout == "A:\nhi @all \\x1b[2J\n\nB:\nb\n"
    lines = finish(world, *go, "--output", "raw").stdout.splitlines()
    assert {"agent": "B", "line": "b"} in map(json.loads, lines)
    assert "Run 3 is done" in finish(world, *go, "--format", "markdown").stdout
    (file := world.project / "the result").write_text("an earlier and longer one")
    finish(world, "nothing.toml", "--output-file", file, code=1)
    assert file.read_text() == "an earlier and longer one"
    assert finish(world, *go, "--output-file", file).stdout == ""
    assert file.read_text() == "hi @all \\x1b[2J\n"


def test_an_output_files_name_may_begin_with_a_tilde(world):
    write_team(world, member("A", "echo hi"))
    finish(world, "--prompt", "go", "--output-file", "~result.md")
    assert (world.project / "~result.md").read_text() == "hi\n"


def test_a_prompt_file_that_is_too_long_gets_advice_that_can_be_followed(world):
    write_team(world, member("A", "echo hi"))
    (world.project / "job").write_text("x" * 150_000)
    said = finish(world, "--prompt-file", "job", code=1).stderr
    assert "over 100 kB. Shorten it" in said
    assert "in a file" not in said


def test_a_prompt_stays_text(world):
    write_team(world, member("A", 'printf %s "$heard" | tail -n 1'))
    job = "$(touch x) ${HOME} `id` --help"
    (world.project / "job").write_text(job, encoding="utf-8-sig")
    assert report(world, "--prompt-file", "job")["result"] == job
    assert report(world, "--prompt-file", "-", input=job)["result"] == job


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        ([], 1, "nothing to do"),
        (["--prompt", " "], 1, "is empty"),
        (["--prompt", "x", "--merge"], 1, "nothing to --merge"),
        (["--prompt", "x", "--read-only"], 1, "A cannot be read-only"),
        (["--prompt", "x", "--output-file", "no/such"], 1, "No such file"),
        (["--prompt", "x", "--prompt-file", "y"], 2, "not both"),
        (["--prompt", "x", "--max-iterations", "0"], 2, "range"),
        (["--resume", "7"], 1, "no run 7"),
    ],
)
def test_what_cannot_run_starts_and_stores_nothing(world, args, code, words):
    write_team(world, member("A", "touch ~/woken"))
    assert words in finish(world, *args, code=code).stderr
    assert world.json("runs") == world.json("swarms") == []
    assert not (world.home / "woken").exists()


def test_a_member_that_fails_is_named_with_its_cause(world):
    # Lead's turn has to be over. One that the failure cut short would be taken again on resuming.
    wait = "until swarm members | grep -q 'Lead.*idle'; do sleep 0.05; done"
    fail = f"{wait}; echo no licence >&2; exit 7"
    write_team(
        world,
        member("Lead", "swarm send Dev help >&2; echo so far"),
        member("Dev", f'[ -e ~/mended ] || {{ {fail}; }}; echo "$heard"'),
    )
    done = finish(world, "--prompt", "go", code=1)
    assert "Dev failed: sh exited with status 7: no licence." in done.stderr.splitlines()[-1]
    assert [(each["id"], each["state"]) for each in world.json("runs")] == [(1, "failed")]
    (world.home / "mended").touch()
    assert "help [#1]" in str(report(world, "--resume", "1")["agents"][1])


# The command, with a clock for its run that jumps by an hour once a file exists.
WITH_A_JUMP = """
import os, time, types
from swarm_bus import cli
from swarm_bus.runs import loop

loop.time = types.SimpleNamespace(**vars(time))
loop.time.time = lambda: time.time() + (3600 if os.path.exists("later") else 0)
cli.main()
"""


def test_a_timeout_gives_what_there_is(world):
    write_team(world, member("A", "swarm send B go >&2; echo so far"), member("B", HANG))
    args = "run", "--format", "json", "--prompt", "go", "--timeout", "1h"
    running = world.start(sys.executable, "-c", WITH_A_JUMP, *args)
    wait_for((world.home / "began").exists)
    wait_for(lambda: world.bus().member("A").state == "idle")
    (world.project / "later").touch()
    found = json.loads(running.stdout.read())
    assert (running.wait(), found["state"], found["result"]) == (3, "timeout", "so far")
    assert_nothing_runs(world)
    assert list(world.state.glob("tickets/*")) == []


@pytest.mark.parametrize("keys", [{"check": "sleep 600"}, {"setup": "sleep 600"}])
def test_a_timeout_cuts_the_teams_commands_short(world, keys):
    world.commit({"a": "a"})
    write_team(world, member("A", "git commit --allow-empty -qm x", worktree=True), **keys)
    assert report(world, "--prompt", "go", "--timeout", "2s", code=3)["state"] == "timeout"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_process(world, number):
    running = hanging(world)
    running.send_signal(number)
    assert running.wait() == 1
    assert_nothing_runs(world)
    assert "swarm run --resume 1" in running.stderr.read()
    assert world.json("runs")[0]["error"] == "It was interrupted."


@pytest.mark.parametrize("second", [signal.SIGINT, signal.SIGKILL])
def test_a_second_signal_leaves_no_process_either(world, second):
    stubborn = "trap 'touch ~/asked' TERM; touch ~/began; while :; do sleep 0.05; done"
    write_team(world, member("A", stubborn))
    running = world.start("swarm", "run", "--prompt", "go")
    wait_for((world.home / "began").exists)
    running.send_signal(signal.SIGINT)
    wait_for((world.home / "asked").exists)
    running.send_signal(second)
    running.wait()
    wait_for(lambda: not world.processes() and not list(world.state.glob("tickets/*")))


def test_an_interrupted_turns_mail_comes_again_and_no_stale_notice(world):
    more = "until [ -e ~/began ]; do sleep 0.05; done; swarm send B second"
    write_team(
        world,
        member("A", on({"job": f"swarm send B first; {more}"})),
        member("B", f'[ ! -e ~/began ] || exec echo "$heard"; {HANG}'),
    )
    running = world.start("swarm", "run", "--prompt", "job")
    assert any("A: says" in line for line in running.stderr)
    wait_for(lambda: world.json("members")[0]["state"] == "idle")
    running.send_signal(signal.SIGINT)
    running.wait()
    done = finish(world, "--resume", "1")
    assert "first [#1]" in world.swarm("report", "--run", "1")
    assert "A: is working" not in done.stderr


@pytest.mark.parametrize("with_runner", [False, True])
def test_a_killed_run_resumes(world, with_runner):
    running = hanging(world)
    assert world.json("runs")[0]["state"] == "running"
    assert "still running" in world.run("swarm", "run", "--resume", "1").stderr
    runner = world.process("launch.runner")
    runner.suspend()
    running.kill()
    running.wait()
    if with_runner:
        runner.kill()
    else:
        runner.resume()
        wait_for(lambda: not world.processes("sleep"))
    assert world.json("runs")[0]["error"] == "It was killed."
    done = world.run("swarm", "run", "--resume", "1")
    assert (done.returncode, done.stdout) == (0, "back\n")
    assert world.processes("sleep") == []


@pytest.mark.parametrize("how", ["kill", "restart"])
def test_a_runner_is_started_again(world, how):
    running = hanging(world)
    [seen] = world.json("members")
    assert (seen["state"], seen["transport"]) == ("busy", "headless")
    if how == "kill":
        os.kill(seen["pid"], signal.SIGKILL)
    else:
        world.run("swarm", "restart", "A")
    assert (running.wait(), running.stdout.read()) == (0, "back\n")
    assert world.processes("sleep") == []


def test_mail_outlives_a_runner_that_is_killed_in_its_turn(world):
    reader = f'[ ! -e ~/began ] || exec echo "$heard"; {HANG}'
    write_team(world, member("A", on({"go": "swarm send B precious"})), member("B", reader))
    running = world.start("swarm", "run", "--prompt", "go", "--output", "all")
    wait_for((world.home / "began").exists)
    os.kill(world.json("members")[1]["pid"], signal.SIGKILL)
    assert "(possible repeat) precious" in running.stdout.read()


@pytest.mark.parametrize("command", [["down"], ["stop", "A"]])
def test_a_run_ends_with_its_entry_member(world, command):
    running = hanging(world)
    world.swarm(*command)
    assert running.wait() == 1
    assert "A was stopped" in running.stderr.read()
    assert "swarm run --resume" in world.swarm("restart", "A", code=1)


def test_the_person_can_write_to_a_run(world):
    wait = "touch ~/began; until [ -e ~/go ]; do sleep 0.05; done"
    write_team(world, member("A", on({"from your user": "echo heard", "job": wait})))
    running = world.start("swarm", "run", "--prompt", "job")
    wait_for((world.home / "began").exists)
    assert "Queued for A" in world.person("send", "A", "one more thing")
    (world.home / "go").touch()
    assert (running.wait(), running.stdout.read()) == (0, "heard\n")


def test_an_unfinished_task_gets_one_reminder_and_fails_the_run(world):
    write_team(
        world,
        member("Lead", on({"job": "swarm task add parser --to Dev"})),
        member("Dev", 'echo "$heard" >> ~/heard'),
    )
    found = report(world, "--prompt", "job", code=1)
    assert found["error"] == "The team has stopped, and left task 1 unfinished."
    assert (world.home / "heard").read_text().count("Everyone is idle") == 1
    report(world, "--resume", "1", code=1)
    assert (world.home / "heard").read_text().count("Everyone is idle") == 2


@pytest.mark.parametrize("way", ["up", "run"])
def test_every_member_has_its_name_before_the_first_starts(world, monkeypatch, way):
    prepare, seen = program.prepare, []

    def noting(*args):
        seen.append(sorted(each.name for each in world.bus(swarm="t").members()))
        return prepare(*args)

    monkeypatch.setattr(program, "prepare", noting)
    write_team(world, member("A", "true"), member("B", "true"))
    world.bus().up(terminal="none") if way == "up" else world.bus().runs.start(prompt="go")
    assert seen == [["A", "B"]] * 2


def test_an_autonomous_team_pulls_from_the_task_list(world):
    world.swarm("create", "t")
    for title in ("one", "two", "three"):
        world.person("task", "add", title, "--swarm", "t")
    work = "id=$(echo \"$heard\" | grep -o 'claim [0-9]*' | cut -c7-); swarm task done $id"
    write_team(world, member("A", work), member("B", work), coordination="autonomous")
    tasks = report(world)["tasks"]
    assert [task["state"] for task in tasks] == ["done"] * 3
    assert {task["owner"] for task in tasks} == {"A", "B"}


def test_a_failed_check_goes_back_to_the_team(world):
    mend = on({"twice": "echo x >> tries"})
    check = "[ $(cat tries | wc -l) = 2 ] || { echo try twice; false; }"
    write_team(world, member("A", mend), check=check)
    assert "exited with status 1" in report(world, "--prompt", "go", code=1)["error"]
    assert not (world.project / "tries").exists()
    assert report(world, "--prompt", "go", "--max-iterations", "3")["check"] == check


def test_branches_are_gathered_and_each_run_has_its_own(world):
    world.commit({"a": "a"})
    work = "echo $SWARM_NAME > $SWARM_AGENT_NAME; git add -A; git commit -qm work"
    write_team(world, *(member(name, work, worktree=True, prompt="go") for name in "AB"))
    assert report(world)["branch"] is None
    assert report(world, "--merge")["branch"] == "swarm-run/t-2/2"
    assert world.git("show", "swarm-merged/t-2:A", "swarm-merged/t-2:B") == "t-2\nt-2\n"
    assert world.git("log", "--oneline").count("\n") == 1


def test_a_run_leaves_the_folder_to_those_who_are_in_it(world, alice):
    write_team(world, member("A", "true"))
    finish(world, "--prompt", "go")
    assert [each["name"] for each in world.json("members")] == ["Alice"]


def test_the_list_of_runs_has_a_failed_runs_job_and_then_its_error(world):
    write_team(world, member("A", "exit 3"))
    failed = report(world, "--prompt", "paint the shed", code=1)
    assert f"  paint the shed  {failed['error'][:20]}" in world.swarm("runs")


def test_the_api(world):
    write_team(world, member("A", "echo $heard | grep -o 'job [0-9]'"))
    runs = world.bus().runs
    first = runs.start(prompt="job 1")
    assert (first.state, first.result) == ("done", "job 1")
    assert runs.list() == [first._replace(agents=())]
    assert "job 2" in runs.resume(first.id, prompt="job 2").result
    world.swarm("down")  # which must not take this process for a tab's
    assert_nothing_runs(world)


def test_a_killed_run_leaves_the_folder_to_the_next(world):
    hanging(world).kill()
    wait_for(lambda: not world.processes())
    world.swarm("run", "--prompt", "go")
    wait_for(lambda: not world.processes())  # a supervisor has looked into the first run's end
    assert [each["root"] for each in world.json("swarms")] == [str(world.project)] * 2


def test_a_run_whose_swarm_is_deleted_says_so(world):
    write_team(world, member("A", "touch ~/began; sleep ${TIME}"))
    running = world.start("swarm", "run", "--prompt", "go", "--set", "TIME=600")
    wait_for((world.home / "began").exists)
    world.swarm("delete", "t", "--yes")
    assert running.wait() == 1
    assert "was reset or deleted" in running.stderr.read()
    world.swarm("restore", "t")
    assert "keeps no --set values" in world.swarm("run", "--resume", "1", code=1)


def test_the_work_goes_on_when_nobody_reads_the_progress(world):
    write_team(world, member("A", "echo hi"))
    running = world.start("swarm", "run", "--prompt", "go")
    running.stderr.close()
    assert (running.wait(), running.stdout.read()) == (0, "hi\n")


def test_a_run_ends_in_order_when_nobody_reads_its_output(world):
    write_team(world, member("A", "yes"))
    running = world.start("swarm", "run", "--prompt", "go", "--output", "raw")
    running.stdout.close()
    assert running.wait() == 1
    assert "Broken pipe" in world.json("runs")[0]["error"]
    assert_nothing_runs(world)
    assert world.json("members") == []


def test_members_never_see_the_output_file(world):
    write_team(world, member("A", "ls"))
    finish(world, "--prompt", "go", "--output-file", "result")
    assert (world.project / "result").read_text() == "swarm.toml\n"


def test_the_person_is_told_why_mail_waits(world):
    world.configure("wakes = 1\nwake_period = 2")
    write_team(world, member("A", "echo >> turns; [ $(wc -l < turns) = 3 ] || swarm send A more"))
    assert finish(world, "--prompt", "go").stderr.count("must wait (woken too often") == 1


def test_an_endpoint_is_waited_for_and_leaves_with_the_others(world):
    echo = Echo(world, "python").start()
    script = on({"job": "swarm send E ping", "ping": "echo answered"})
    write_team(world, member("A", script), {"name": "E", "endpoint": echo.url})
    assert world.run("swarm", "run", "--prompt", "job").stdout == "answered\n"
    assert world.json("members") == []
    wait_for(lambda: not world.processes("swarm_bus"))


def test_an_endpoint_that_stays_down_fails_the_run(world):
    world.configure("stall_after = 1")
    down = {"name": "E", "endpoint": f"http://127.0.0.1:{free_port()}"}
    write_team(world, member("A", "swarm send E ping"), down)
    assert "E has not taken its mail" in world.run("swarm", "run", "--prompt", "job").stderr
    wait_for(lambda: not world.processes())


def test_a_courier_that_a_member_has_started_for_another_swarm_is_spared(world):
    world.swarm("create", "other")
    world.swarm(
        "register-a2a", "E", "--endpoint", f"http://127.0.0.1:{free_port()}", "--swarm", "other"
    )
    write_team(
        world,
        member("A", "swarm join --headless B --swarm other; swarm send E hi --as B --swarm other"),
    )
    assert world.run("swarm", "run", "--prompt", "job").returncode == 0
    assert world.process("courier")


def test_a_host_that_takes_no_turn_is_not_done(world):
    write_team(world, {"name": "A", "agent": "claude", "command": ["true"]})
    assert "without taking a turn" in report(world, "--prompt", "go", code=1)["error"]


def test_a_host_that_always_crashes_is_given_up(world):
    world.configure("retry_after = 1")
    init = '{"type": "system", "subtype": "init", "session_id": "\'$$\'"}'
    world.script("claude", f"echo '{init}'; kill -9 $$")
    write_team(world, {"name": "A"})
    done = finish(world, "--prompt", "go", code=1)
    assert done.stderr.count("A: is working") == 4
