"""No night is lost to one dialog: the team's check, `--always`, the timeout, and questions."""

import json

import pytest

from swarm_bus.delivery import dispatch
from swarm_bus.errors import Invalid, WaitTimeout
from swarm_bus.hosts import HOSTS
from swarm_bus.model import RunState
from swarm_bus.store import run_table, swarm_table, team_table
from swarm_bus.store.run_table import Place, RunRequest, RunResult
from swarm_bus.system.background import Worker
from swarm_bus.teams import TeamSource, team_file
from tests.support import wait_for
from tests.support.runs import awaited, write_team
from tests.support.terminals import TmuxServer

CHECK = "touch checked && touch 'twice, (really)' *.toml"
OVERDUE = "The user did not answer within approval_timeout"
PORTS = [{"label": "80", "description": "usual"}, {"label": "8080", "description": "spare"}]


def team_up(world, hosts, kind, **top):
    """Dev, in a tab, after its first turn."""
    write_team(world, {"name": "Dev", "agent": kind, "prompt": "hello"}, **top)
    world.swarm("install", "--host", kind)
    tmux = TmuxServer(world)
    tmux.open()
    world.swarm("up", env=tmux.outside)
    [pane] = [pane for pane in tmux.panes() if pane.title() == "t/Dev"]
    dev = hosts.running_in(kind, pane)
    dev.review_hooks()
    dev.await_rest()
    return dev


def alert_of(world, dev, kind, count=1):
    def waiting():
        found = [each for each in world.json("alerts", "--all") if each["kind"] == kind]
        return len(found) == count and found

    return dev.until(waiting)[0]


def begin_run(world):
    """Only the record of a run, which is all that a hook looks at. Its process is kept away."""
    db = world.database()
    job = RunRequest(str(world.project), place=Place.TABS)
    worker = Worker.begin(db.home, dispatch.run_for(1))
    world.cleanup.callback(worker.end)
    run = run_table.add(db, swarm_table.get(db, "t").id, job, "Dev", "")
    run_table.set_running(db, run_table.get(db, run))
    return run


def ask_user(*texts):
    asked = [
        {"question": t, "header": "Port", "options": PORTS, "multiSelect": False} for t in texts
    ]
    return f"TOOL{{{{AskUserQuestion {json.dumps({'questions': asked})} }}}}"


@pytest.mark.parametrize("kind", ["claude", "opencode"])
def test_a_builder_in_a_tab_runs_the_check_and_nothing_more(world, hosts, kind):
    dev = team_up(world, hosts, kind, check=CHECK)
    dev.run(CHECK)
    assert (world.project / "twice, (really)").exists()
    dev.submit(f"RUN{{{{{CHECK} more}}}}")
    assert alert_of(world, dev, "approval")["id"] == 1
    assert not (world.project / "more").exists()


@pytest.mark.parametrize("kind", ["claude", "copilot", "gemini"])
def test_a_foreground_run_allows_the_check_and_refuses_the_rest_at_once(world, hosts, kind):
    check = "touch 'checked, (really)'"
    write_team(world, {"name": "Dev", "agent": kind}, check=check)
    world.commit({"a.txt": "a"})
    calls = [{"RUN": check}, {"RUN": f"{check} more"}]
    made = []

    def react(_):
        made.append(sorted(path.name for path in world.project.glob("[cm]*")))
        return calls.pop(0) if calls else None

    hosts.models[kind].react = react
    world.run("swarm", "run", "--prompt", "job")
    assert made[:3] == [[], ["checked, (really)"], ["checked, (really)"]]
    assert f"it may be refused:\n{check}" in hosts.running_in(kind, None).heard()


def test_a_read_only_member_may_not_run_the_check(world, hosts):
    write_team(world, {"name": "Dev", "read_only": True}, check="touch checked")
    seen = []
    hosts.models["claude"].react = lambda _: seen.append((world.project / "checked").exists())
    world.run("swarm", "run", "--prompt", "RUN{{touch checked}}")
    assert seen[0] is False


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [("claude", {"dangerouslyDisableSandbox": True}), ("codex", {})],
)
def test_leaving_a_sandbox_is_more_than_the_check(kind, arguments):
    call = {"session_id": "s", "tool_name": "Bash", "tool_input": {"command": "make", **arguments}}
    assert HOSTS[kind].events.decode("approval", json.dumps(call).encode()).command == ""


def test_a_check_is_not_given_without_its_values(world, hosts):
    write_team(world, {"name": "Dev"}, check="rm -r ${out}/build")
    [dev] = team_file.read(TeamSource(str(world.project), None, {"out": "x"}), world.env).agents
    assert dev.check is None


def test_a_timeout_that_is_no_duration_is_refused(world, hosts):
    write_team(world, {"name": "Dev"}, approval_timeout="soon")
    assert "'soon' is not a duration" in world.swarm("up", code=1)


def test_always_holds_for_the_same_request_until_the_run_ends(world, hosts, unsupervised):
    dev = team_up(world, hosts, "claude")
    run = begin_run(world)
    made = world.project / "made"
    dev.submit("RUN{{touch made}}")
    world.person("approve", str(alert_of(world, dev, "approval")["id"]), "--always")
    dev.until(made.exists)
    dev.await_rest()
    made.unlink()
    dev.run('Bash {"command": "touch made", "description": "once more"} ', "TOOL")
    assert made.exists()

    def is_asked(command):
        dev.submit(f"RUN{{{{{command}}}}}")
        world.person("deny", str(alert_of(world, dev, "approval")["id"]), command)
        dev.hears(f"denied this. {command}")
        dev.await_rest()

    is_asked("touch made other")
    run_table.end(world.database(), run, RunResult(RunState.FAILED))
    is_asked("touch made")


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_during_a_run_an_unanswered_request_is_refused(world, hosts, unsupervised, kind):
    dev = team_up(world, hosts, kind, approval_timeout="1s")
    dev.submit("ASK{{touch late}}")
    alert = alert_of(world, dev, "approval")
    with pytest.raises(WaitTimeout):  # outside a run it goes on waiting
        world.person_bus().inbox(wait=2)
    assert alert_of(world, dev, "approval") == alert
    begin_run(world)
    dev.hears(f"{OVERDUE} (1 s)")
    dev.until(lambda: not world.json("alerts", "--all"))
    assert "already" in world.person("approve", str(alert["id"]), code=1)
    assert not (world.project / "late").exists()


def shorten_the_timeout(world):
    """Until this is called, the test may take its time to answer."""
    db, swarm_id = world.database(), world.bus(swarm="t").swarm().id
    team_table.save(db, swarm_id, team_table.load(db, swarm_id)._replace(approval_timeout=1))


def test_a_detached_run_asks_the_person_and_goes_on_without_an_answer(world, hosts):
    write_team(world, {"name": "Dev"}, approval_timeout="10m")
    calls = [{"RUN": "touch approved"}, {"RUN": "touch late"}]
    hosts.models["claude"].react = lambda _: calls.pop(0) if calls else None
    person = world.person_bus()
    world.swarm("run", "--detach", "--prompt", "job")
    [alert] = wait_for(lambda: person.alerts.list(every_swarm=True), 60, world.log)
    shorten_the_timeout(world)  # which holds from the next request on
    person.alerts.approve(alert.id)
    assert awaited(world, 1)["state"] == "done"
    assert OVERDUE in hosts.running_in("claude", None).heard()
    assert [(world.project / name).exists() for name in ("approved", "late")] == [True, False]


def test_a_run_waits_for_an_answer_but_not_for_ever(world):
    lines = 'heard=$(cat); echo "$heard"; swarm ask Human which --timeout 0 >/dev/null 2>&1; true'
    write_team(world, {"name": "Dev", "command": ["sh", "-c", lines]}, approval_timeout="10m")
    person = world.person_bus()
    world.swarm("run", "--detach", "--prompt", "job")
    [alert] = wait_for(lambda: person.alerts.list(every_swarm=True), 60, world.log)
    world.swarm("run", "--wait", "1", "--timeout", "2", code=3)
    world.person("reply", str(alert.message), "the spare one")
    shorten_the_timeout(world)
    assert "the spare one" in json.dumps(awaited(world, 1))


def test_during_a_run_an_unanswered_question_is_refused(world, hosts, unsupervised):
    dev = team_up(world, hosts, "claude", approval_timeout="1s")
    begin_run(world)
    dev.submit(ask_user("Which port?"))
    dev.hears(OVERDUE)
    dev.until(lambda: not world.json("alerts", "--all"))


def test_claudes_questions_are_answered_from_a_shell_or_in_the_tab(world, hosts):
    dev = team_up(world, hosts, "claude")
    dev.submit(ask_user("Which port?", "And for tests?"))
    first = alert_of(world, dev, "question", count=2)
    assert first["options"] == ["80", "8080"]
    assert 'Dev asks: Which port? "80": usual. ' in first["text"]
    world.person("reply", str(first["message"]), "8080")
    world.person("reply", str(alert_of(world, dev, "question")["message"]), "any free one")
    dev.hears('"Which port?"="8080", "And for tests?"="any free one"')
    dev.await_rest()
    assert dev.heard().count("any free one") == 1

    dev.submit(ask_user("Which now?"))
    alert_of(world, dev, "question")
    dev.until(lambda: '"Which now?"="80"' in dev.heard() or dev.pane.type("\r"))
    dev.until(lambda: not world.json("alerts", "--all"))


def test_codexs_question_is_answered_by_mail(world, hosts):
    dev = team_up(world, hosts, "codex")
    asked = {"questions": [{"title": "Which port?", "options": ["80", "8080"]}]}
    dev.submit(f"TOOL{{{{request_user_input_async {json.dumps(asked)} }}}}")
    alert = alert_of(world, dev, "question")
    assert alert["options"] == ["80", "8080"]
    world.person("reply", str(alert["message"]), "the spare one")
    shorten_the_timeout(world)
    dev.hears("the spare one")
    shorten_the_timeout(world)


def test_ask_offers_its_options(world, alice, bob):
    options = ["--option", "the old one", "--option", "--new"]
    world.swarm("ask", "Human", "which?", *options, "--as", "Alice", "--timeout", "0", code=3)
    [alert] = world.json("alerts")
    assert alert["options"] == ["the old one", "--new"]
    with pytest.raises(WaitTimeout):
        alice.ask("Bob", "which?", options=["a", "b"], timeout=0)
    assert [each.body for each in bob.inbox()] == ['which?\nOptions: "a", "b".']
    with pytest.raises(Invalid, match="leave none empty"):
        alice.ask("Bob", "which?", options=["a", " "])
    assert bob.inbox() == []


def test_an_interrupted_member_stays_stopped_until_new_mail_comes(world, hosts):
    dev = team_up(world, hosts, "claude")
    team = world.bus(swarm="t")
    dev.model.react = lambda _: {"HOLD": ""}
    world.person("send", "Dev", "first note", "-s", "t")
    dev.until(lambda: "first note" in dev.heard() and "esc to int" in dev.pane.screen())
    world.person("send", "Dev", "second note", "-s", "t")
    dev.model.react = lambda _: None
    turns = len(dev.model.turns())
    world.person("interrupt", "Dev", "-s", "t")
    assert "it was interrupted" in team.log()[-1].deliveries[0].reason
    dev.until(lambda: not world.processes("delivery.courier"))
    assert len(dev.model.turns()) == turns
    world.person("send", "Dev", "third note", "-s", "t")
    dev.hears("third note")
    said = json.dumps(dev.model.turns()[-1].body)
    assert said.index("first note") < said.index("second note") < said.index("third note")
