"""`/api/` answers as `--json` does, and streams events."""

import json

import pytest

from swarm_bus.store import run_table
from swarm_bus.store.run_table import RunRequest
from tests.members.test_approvals import ALLOW, Asker, decision
from tests.runs.test_running import member
from tests.support import wait_for
from tests.support.runs import awaited, finish, write_team
from tests.support.web import Web


@pytest.fixture
def follow(world, web):
    """Opens a stream, and gives its events as (the id line, the data)."""

    def follow(query="", **headers):
        opened = web.client.stream("GET", f"/api/events{query}", headers=headers)
        response = world.cleanup.enter_context(opened)
        assert response.headers["content-type"].startswith("text/event-stream")
        return read(response)

    def read(response):
        fields = {}
        for line in response.iter_lines():
            name, _, value = line.partition(": ")
            fields[name] = value
            if not line:
                if "data" in fields:
                    yield fields | json.loads(fields["data"]) | {"sent_id": fields.get("id")}
                fields = {}

    return follow


def next_messages(events, count):
    messages = (each for each in events if each.get("type") == "message")
    return [next(messages) for _ in range(count)]


def test_it_answers_as_the_commands_do(world, web, alice):
    alice.tasks.add("Write it")
    world.member("Carol", "other")
    for path, command in {"swarms": "swarms", "tasks": "task list", "runs": "runs"}.items():
        assert web.client.get(f"/api/{path}").json() == world.json(*command.split())
    [carol] = web.client.get("/api/members?swarm=other").json()
    assert carol.keys() == world.json("members")[0].keys()
    assert carol["name"] == "Carol"


def test_a_long_list_comes_in_parts_that_link_to_the_next(world, web, alice):
    def parts(address):
        answer = web.client.get(address).raise_for_status()
        rest = parts(answer.links["next"]["url"]) if answer.links else []
        return [[each["id"] for each in answer.json()], *rest]

    with alice._db.write():
        for _ in range(201):
            alice.tasks.add("job")
        for _ in range(3):
            run_table.add(alice._db, 1, RunRequest(str(world.project)), "Alice", "")
        alice._db.run("UPDATE runs SET state = 'done', ended_at = started_at")
    assert parts("/api/tasks") == [list(range(1, 201)), [201]]
    assert parts("/api/tasks?limit=201") == [list(range(1, 202))]
    assert parts("/api/runs?swarm=default&limit=2") == [[2, 3], [1]]
    for query in ("limit=0", "limit=all", "skip=-1", f"skip={'9' * 30}"):
        assert web.client.get(f"/api/tasks?{query}").status_code == 400


def test_the_person_sends_broadcasts_and_replies(web, alice, bob):
    def post(**body):
        return web.client.post("/api/messages", json=body).raise_for_status().json()

    assert (
        post(to="Alice", body="one", key="k")["id"] == post(to="Alice", body="one", key="k")["id"]
    )
    post(body="all")
    post(reply_to=bob.send("Human", "well?").id, body="yes")
    assert [each.body for each in alice.inbox()] == ["one", "all"]
    assert [(each.body, each.from_user) for each in bob.inbox()] == [("all", True), ("yes", True)]


def test_an_answer_reaches_the_agent_and_counts_once(world, web, puppet):
    world.swarm("install", "--host", "claude")
    bob = Asker(world, puppet)
    first, second, third = (bob.ask(command=f"make {each}")[0] for each in "abc")
    assert web.client.get("/api/alerts").json() == world.json("alerts")
    assert web.client.post("/api/alerts/1/approve").json()["cleared_at"]
    web.client.post("/api/alerts/2/deny", json={"reason": "not now"})
    assert web.client.post("/api/alerts/3/answer", json={"answer": "maybe"}).status_code == 400
    assert web.client.post("/api/alerts/3/answer", json={"answer": "allow"}).json()["text"]
    assert decision(first) == decision(third) == ALLOW
    assert decision(second)["message"].endswith("not now")
    again = web.client.post("/api/alerts/2/approve")
    assert (again.status_code, again.json()["type"]) == (409, "Conflict")


def test_a_run_is_started_cancelled_and_resumed(world):
    script = 'echo "$heard" >> ~/heard; while [ -e ~/hold ]; do sleep 0.1; done; echo ok'
    write_team(world, member("Dev", script))
    finish(world, "--prompt", "go")
    web = Web(world)
    (world.home / "hold").touch()
    assert web.client.post("/api/runs?swarm=t", json={"prompt": "second"}).json()["id"] == 2
    wait_for(lambda: "second" in (world.home / "heard").read_text(), 60)
    assert web.client.post("/api/runs/2/cancel").json()["state"] == "cancelled"
    assert web.client.post("/api/runs/2/cancel").status_code == 409
    (world.home / "hold").unlink()
    web.client.post("/api/runs/2/resume", json={"prompt": "once more"}).raise_for_status()
    assert awaited(world, 2)["state"] == "done"
    assert "once more" in (world.home / "heard").read_text()
    served, printed = web.client.get("/api/runs/2").json(), world.json("report", "--run", "2")
    assert served == printed
    for prompt in (" ", "a\0b" * 2**19):
        assert web.client.post("/api/runs?swarm=t-2", json={"prompt": prompt}).status_code == 400


def test_bad_input_is_refused_in_the_errors_own_words(web, alice):
    huge = "9" * 30
    for route, body, status, words in [
        ("POST messages", "{", 400, "not valid JSON"),
        ("POST messages", b"\xff\xfe\xfd", 400, "not valid JSON"),
        ("POST messages", "[" * 100_000, 400, "not valid JSON"),
        ("POST messages", "[]", 400, "not a JSON object"),
        ("POST messages", "{}", 400, '"body" is missing'),
        ("POST messages", '{"too": "Alice", "body": "x"}', 400, "'too' is unknown"),
        ("POST messages", '{"to": 3, "body": "x"}', 400, "has to be a string"),
        ("POST messages", '{"to": "", "body": "x"}', 400, "No recipient"),
        ("POST messages", '{"to": "Alice", "body": "\\ud800"}', 400, "not valid Unicode"),
        ("POST messages", '{"to": "Alise", "body": "x"}', 404, '"Alice"'),
        ("POST messages", f'{{"reply_to": {huge}, "body": "x"}}', 400, "too large"),
        ("POST alerts/1/approve", '{"always": "no"}', 400, "true or false"),
        ("POST alerts/7/deny", "", 404, "no alert 7"),
        ("POST runs", '{"prompt": "x", "folder": "/"}', 400, "'folder' is unknown"),
        ("POST runs/7/cancel", "", 404, "7"),
        (f"GET runs/{huge}", "", 400, "too large"),
        (f"GET runs/{'9' * 5000}", "", 414, "too long"),
        ("GET runs/x", "", 404, "Not Found"),
        ("GET members?swarm=none", "", 404, "none"),
        ("GET members?swarm=%00%ff", "", 404, ""),
        ("GET events?swarm=none", "", 404, "none"),
        ("GET events?after=-1", "", 400, "whole number"),
        ("DELETE runs", "", 405, "Not Allowed"),
    ]:
        method, path = route.split()
        answer = web.client.request(method, f"/api/{path}", content=body)
        assert answer.status_code == status, (route[:40], body[:40], answer.text)
        assert words in answer.json()["error"]
    assert alice.inbox() == []


def test_secrets_are_masked_in_answers_errors_and_events(world, alice, bob):
    world.env["DEPLOY_KEY"] = "hunter2-hunter2"
    web = Web(world)
    text = f"hunter2-hunter2 {web.token}"
    alice.tasks.add(text)
    alice.send("Bob", text)
    assert web.client.get("/api/tasks").json()[0]["title"] == "[DEPLOY_KEY] [token]"
    assert "[DEPLOY_KEY]" in web.client.get("/api/tasks?swarm=hunter2-hunter2").json()["error"]
    with web.client.stream("GET", "/api/events?after=0") as stream:
        for line in stream.iter_lines():
            assert "hunter2" not in line
            if '"body": "[DEPLOY_KEY] [token]"' in line:
                break


def test_events_come_from_one_swarm_or_all_and_resume(world, follow, alice, bob):
    here, everywhere = follow("?swarm=default"), follow()
    carol, _ = world.member("Carol", "other"), world.member("Dave", "other")
    carol.send("Dave", "there")
    alice.send("Bob", "here")
    assert next_messages(here, 1)[0]["body"] == "here"
    first, second = next_messages(everywhere, 2)
    assert [(each["swarm"], each["body"]) for each in (first, second)] == [
        ("other", "there"),
        ("default", "here"),
    ]
    for number in range(250):  # more than is read at once
        alice.send("Bob", str(number), quiet=True)
    carol.send("Dave", "last")
    resumed = next_messages(follow(**{"Last-Event-ID": first["sent_id"]}), 252)
    assert [each["body"] for each in resumed] == ["here", *map(str, range(250)), "last"]


def test_a_change_with_no_event_is_told_to_those_who_ask(world, follow):
    changes = follow("?changes=true")
    assert next(changes)["event"] == "change"
    world.bus().create("new")
    assert next(changes)["event"] == "change"


def test_a_stream_ends_with_its_session(world, follow, alice, bob):
    events = follow()
    [session] = (world.state / "web").glob("session-*")
    session.unlink()
    alice.send("Bob", "too late")
    assert list(events) == []


def test_off_ends_the_streams(world, follow):
    events = follow()
    world.person("web", "--off")
    assert list(events) == []
