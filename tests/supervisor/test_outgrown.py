"""A conversation that has become too long for its model."""

import json

import pytest

from swarm_bus.model.agent import Failure
from swarm_bus.supervisor.records import RestartMember
from tests.members.test_dialogs import team_up
from tests.supervisor.test_supervisor_rules import Night, T, failing
from tests.support.model import Handler
from tests.support.runs import report, write_team

TOO_LONG = Failure(T, "Prompt is too long", is_final=True)
NEW = "this is a new one. Redo nothing"


def refuse_as_too_long(handler, request, _):
    """Each service's own way of saying so."""
    if request.path.endswith("/responses"):
        error = {"code": "context_length_exceeded", "message": "Your input exceeds the limit."}
        event = {"type": "response.failed", "response": {"id": "resp", "error": error}}
        status, kind = 200, "text/event-stream"
        body = f"event: response.failed\ndata: {json.dumps(event)}\n\n"
    else:
        message = "prompt is too long: 2000001 tokens > 1000000 maximum"
        error = {"type": "invalid_request_error", "message": message}
        status, kind, body = 400, "application/json", json.dumps({"type": "error", "error": error})
    handler.send_response(status)
    handler.send_header("Content-Type", kind)
    handler.end_headers()
    handler.wfile.write(body.encode())


@pytest.fixture
def outgrow(monkeypatch):
    """Have a model answer in bulk once, and then refuse every conversation until a new one."""

    def prepare(model, first):
        def react(request):
            is_new = NEW in json.dumps(request.body)
            is_first = len(model.turns()) == before + 1
            model.outage = None if is_first or is_new else "long"
            return first if is_first else {"SAY": "carried on"}

        before = len(model.turns())
        model.react = react

    monkeypatch.setattr(Handler, "fail", refuse_as_too_long)
    return prepare


def test_the_supervisor_gives_it_a_new_one():
    dev = failing(TOO_LONG, replied_at=T - 1, new_starts=[])
    night = Night(dev)
    assert night.at(1) == [RestartMember(dev.agent, has_outgrown=True)]
    assert night.plan.concerns == []


@pytest.mark.parametrize(
    ("replied_at", "new_starts", "step"),
    [(T - 1, None, "clear it in its tab"), (T - 1, [T] * 3, "--fresh"), (None, [], "--fresh")],
    ids=["not swarm's", "again and again", "from its first words"],
)
def test_otherwise_the_alert_names_a_step_that_works(replied_at, new_starts, step):
    night = Night(failing(TOO_LONG, replied_at=replied_at, new_starts=new_starts))
    assert night.at(1) == night.at(1000) == []
    assert step in night.text()


@pytest.mark.parametrize("kind", ["claude", "codex"])
@pytest.mark.thorough
def test_in_a_tab_the_new_one_is_briefed(world, hosts, outgrow, kind):
    dev = team_up(world, hosts, kind)
    outgrow(dev.model, {"RUN": "ls"})
    world.person("task", "add", "port the parser", "--to", "Dev", "-s", "t")
    dev.hears(NEW, timeout=90)
    said = json.dumps(dev.model.turns()[-1].body)
    assert "Unfinished tasks came with the name: 1" in said
    assert "hello" in said
    assert world.json("alerts", "--all") == []


@pytest.mark.parametrize("kind", ["claude"])
@pytest.mark.thorough
def test_a_run_goes_on_in_the_new_one(world, hosts, outgrow, kind):
    write_team(world, {"name": "Dev", "agent": kind})
    outgrow(hosts.models[kind], {"RUN": "ls"})
    assert report(world, "--prompt", "port the parser")["state"] == "done"
    said = json.dumps(hosts.models[kind].turns()[-1].body)
    assert NEW in said
    assert "port the parser" in said
