"""`swarm serve`, called by the official clients and by another swarm."""

import asyncio
import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client

from swarm_bus import Bus
from swarm_bus.a2a.handler import MemberHandler, addressed_member
from tests.support import wait_for
from tests.support.peers import Served, node_script
from tests.support.ports import free_port

TOKEN = "s3cret-bearer"
AUTH = {"Authorization": f"Bearer {TOKEN}"}
MESSAGE = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hi"}]}
EAGER = {"returnImmediately": True}


@pytest.fixture
def served(world, bob):
    server = Served(world, "--token-env", "T", env={"T": TOKEN}).start()
    server.bob = f"{server.url}/agents/default/Bob/"
    return server


def answer_in_background(world):
    def answer():
        with Bus(name="Bob") as bob:
            [message] = bob.inbox(wait=60)
            copies = [each.path for each in message.attachments]
            bob.reply(message.id, f"re: {message.body}", attach=copies)

    thread = threading.Thread(target=answer)
    thread.start()
    world.cleanup.callback(thread.join)


def rpc(url, method, headers=AUTH, /, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    headers = {"Content-Type": "application/json", **headers}
    return httpx.post(url, content=json.dumps(body), headers=headers, timeout=30)


def error_code(response):
    body = response.json()
    assert (body["jsonrpc"], "id" in body, bool(body["error"]["message"])) == ("2.0", True, True)
    return body["error"]["code"]


def send(url, text="hello", id="m1", headers=AUTH, **extra):
    """As a 1.0 caller that omits the version header."""
    message = {"messageId": id, "role": "ROLE_USER", "parts": [{"text": text}], **extra}
    return rpc(url, "SendMessage", headers, message=message, configuration=EAGER)


def start(url, text="hello", **extra):
    return send(url, text, **extra).json()["result"]["task"]["id"]


@pytest.mark.parametrize("streaming", [False, True])
def test_the_python_client_gets_a_reply(world, served, streaming):
    async def call():
        async with httpx.AsyncClient(headers=AUTH, timeout=60) as session:
            config = ClientConfig(streaming=streaming, httpx_client=session)
            client = await create_client(served.bob, config)
            message = types.Message(
                message_id="m",
                role=types.Role.ROLE_USER,
                parts=[{"text": "hi"}, {"raw": b"\xffok"}],
            )
            return [e async for e in client.send_message(types.SendMessageRequest(message=message))]

    answer_in_background(world)
    events = "".join(map(str, asyncio.run(call())))
    assert 'text: "re: hi"' in events
    assert r'raw: "\377ok"' in events
    assert "TASK_STATE_COMPLETED" in events


def test_the_javascript_client_gets_a_reply(world, served):
    answer_in_background(world)
    card = f"{served.bob}.well-known/agent-card.json"
    done = world.run(*node_script(world, "client_js03.mjs"), card, TOKEN, "hi", "/29r")
    task = json.loads(done.stdout)["result"]
    assert task["status"]["state"] == "completed"
    assert task["artifacts"][0]["parts"][0]["text"] == "re: hi"
    assert task["artifacts"][0]["parts"][1]["file"]["bytes"] == "/29r"


def test_a_task_survives_a_restart_and_a_repeat_is_stored_once(world, served, bob):
    posing = {"metadata": {"swarm": {"from": "Bob"}}}
    task = send(served.bob, **posing).json()["result"]["task"]
    served.kill()
    served.start()
    assert send(served.bob.rstrip("/"), **posing).json()["result"]["task"]["id"] == task["id"]
    [message] = bob.inbox()
    assert (message.sender, message.remote) == ("Bob@remote", True)
    assert "swarm reply" in world.swarm("--as", "Bob", "send", "Bob@remote", "hi", code=1)
    assert bob.prune(0) == 0
    answer = bob.reply(message.id, "done")
    assert "has ended" in world.swarm("--as", "Bob", "reply", message.id, "more", code=1)
    assert rpc(served.bob, "GetTask", id=task["id"]).json()["result"]["artifacts"][0]["parts"] == [
        {"text": "done"}
    ]
    assert bob.show(answer.id).deliveries[0].state == "read"
    world.member("Carol")
    others = rpc(served.bob.replace("Bob", "Carol"), "GetTask", id=task["id"])
    assert others.json()["error"]["code"] == -32001


def test_a_cancelled_call_is_not_delivered(served, bob):
    task = send(served.bob).json()["result"]["task"]
    assert "CANCELED" in rpc(served.bob, "CancelTask", id=task["id"]).text
    assert bob.inbox() == []


def test_nothing_that_a_caller_wrote_is_typed(world, puppet):
    server = Served(world, "--token-env", "T", env={"T": TOKEN}).start()
    send(f"{server.url}/agents/default/Bob/", "evil", metadata={"swarm": {"from": "evil"}})
    puppet.hears("[SWARM from @remote]")
    assert "evil" not in puppet.keystrokes()


def test_the_guards(served, bob, httpserver):
    as_json = {**AUTH, "Content-Type": "application/json"}
    refusals = [
        (send(served.bob, headers={}), 401, -32600),
        (send(served.bob, headers={"Authorization": "Bearer wrong"}), 401, -32600),
        (send(served.bob, headers={**AUTH, "Host": "rebound.invalid"}), 421, -32600),
        (send(served.bob, headers={**AUTH, "Content-Type": "text/plain"}), 415, -32005),
        (
            httpx.post(served.bob, content=iter([b" " * 48 * 2**20, b" "]), headers=as_json),
            413,
            -32600,
        ),
        (send(served.bob.replace("Bob", "Nobody")), 404, -32600),
        (httpx.get(served.bob, headers=AUTH), 405, -32600),
    ]
    for response, status, code in refusals:
        assert (response.status_code, error_code(response)) == (status, code)
    assert refusals[0][0].headers["WWW-Authenticate"] == "Bearer"
    for response in (
        send(served.bob, text=" "),
        send(served.bob, text="x" * (2**20 + 1)),
        send(served.bob, id=""),
        httpx.post(served.bob, content=b"{", headers=as_json),
        rpc(
            served.bob,
            "SendMessage",
            message=MESSAGE,
            configuration={**EAGER, "taskPushNotificationConfig": {"url": httpserver.url_for("/")}},
        ),
        rpc(
            served.bob, "CreateTaskPushNotificationConfig", taskId="t", url=httpserver.url_for("/")
        ),
    ):
        assert "error" in response.json()
    assert bob.inbox() == []
    send(served.bob, parts=[{"url": httpserver.url_for("/file")}])
    assert "not fetched" in bob.inbox()[0].body
    assert httpserver.log == []
    with httpx.Client() as stranger:
        assert any(stranger.get(served.url).status_code == 429 for _ in range(2000))
    assert send(served.bob).status_code == 200


def test_a_generated_token_is_private_and_lasts(world, bob):
    server = Served(world, "--public-url", "https://team.invalid/swarm/").start()
    path = world.state / "tokens/serve"
    token = path.read_text().strip()
    assert path.stat().st_mode & 0o777 == 0o600
    assert "Cannot listen" in world.swarm("serve", "--port", server.port, code=1)
    server.kill()
    assert token not in server.process.stdout.read()
    url, headers = f"{server.start().url}/agents/default/Bob/", {"Host": "team.invalid"}
    assert "result" in send(url, headers={"Authorization": f"Bearer {token}", **headers}).json()
    card = httpx.get(f"{url}.well-known/agent.json", headers=headers).json()
    assert card["url"] == "https://team.invalid/swarm/agents/default/Bob/"


def test_two_machines_talk_through_restarts(world, served, bob):
    far_home = str(world.root / "far")
    far = Served(world, "--token-env", "T", env={"T": TOKEN, "SWARM_HOME": far_home})
    alice = world.cleanup.enter_context(Bus(home=far_home, name="Alice", env={"T": TOKEN}))
    alice.join(headless=True)
    alice.register_a2a("Bob", served.bob, token_env="T")
    register = ["register-a2a", "Alice", "--endpoint", f"{far.start().url}/agents/default/Alice"]
    world.swarm(*register, "--token-env", "T", env={"T": TOKEN})
    heard, answers = [], []

    def converse():
        for message in bob.inbox():
            heard.append(message.body)
            bob.reply(message.id, f"re: {message.body}")
        answers.extend(message.body for message in alice.inbox())

    for n in range(9):
        alice.send("Bob", f"m{n}")
        if n % 3 == 1:
            wait_for(lambda n=n: converse() or len(heard) >= n)
            served.kill()
        elif n % 3 == 2:
            served.start()
    wait_for(lambda: converse() or len(answers) >= 9, timeout=120)
    assert heard == [f"m{n}" for n in range(9)]
    assert sorted(answers) == [f"re: m{n}" for n in range(9)]
    bob.send("Alice", "unasked")
    assert [(m.sender, m.body) for m in alice.inbox(wait=60)] == [("Bob@remote", "unasked")]


def test_only_its_addressee_answers_a_call_and_only_a_caller_collects(world, served, bob):
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": MESSAGE}}
    with httpx.Client(headers=AUTH) as client, pytest.raises(httpx.ReadTimeout):
        client.post(served.bob, json=call, timeout=0.5)
    [question] = bob.inbox(wait=30)
    world.member("Carol")
    assert "Bob's to answer" in world.swarm("--as", "Carol", "reply", question.id, "x", code=1)
    answer = bob.reply(question.id, "late")
    world.swarm("members")
    assert bob.show(answer.id).deliveries[0].state == "queued"


def test_a_storage_fault_asks_the_caller_to_retry(world, served):
    world.database().run("ALTER TABLE requests RENAME TO hidden")
    response = send(served.bob)
    assert (response.status_code, "swarm.db" in response.text) == (503, False)
    assert error_code(response) == -32603


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_stopping_asks_a_blocked_caller_to_retry_and_names_its_task(served, bob, stop):
    with ThreadPoolExecutor() as thread:
        blocked = thread.submit(rpc, served.bob, "SendMessage", message=MESSAGE)
        wait_for(bob.unread)
        served.process.send_signal(stop)
        response = blocked.result()
    assert response.status_code == 503
    assert error_code(response) == -32603
    served.process.wait()
    served.start()
    assert start(served.bob, "hi", id="m") in response.json()["error"]["message"]
    assert [message.body for message in bob.inbox()] == ["hi"]


def test_a_question_from_the_one_being_asked_ends_the_wait(world, served, bob):
    bob.register_a2a("Far", f"http://127.0.0.1:{free_port()}")
    send(served.bob, metadata={"swarm": {"from": "Far"}})
    assert "until you answer #1" in world.swarm("--as", "Bob", "ask", "Far", "port?", code=3)


def test_only_the_same_text_from_the_same_caller_is_a_repeat(served, bob):
    calls = [("one", "A"), ("two", "A"), ("one", "B")]
    first, again = (
        [start(served.bob, text, metadata={"swarm": {"from": name}}) for text, name in calls]
        for _ in range(2)
    )
    assert (again, len(set(first))) == (first, 3)
    assert [message.body for message in bob.inbox()] == ["one", "two", "one"]


def test_tasks_are_listed_by_their_last_change(world, served, bob):
    def listed(**params):
        result = rpc(served.bob, "ListTasks", **params).json()["result"]
        return [task["id"] for task in result["tasks"]], result

    assert listed()[1] == {"tasks": [], "nextPageToken": "", "pageSize": 50, "totalSize": 0}
    world.member("Carol")
    start(served.bob.replace("Bob", "Carol"))
    cancelled, done, read, new = (start(served.bob, text, contextId=text[0]) for text in "abcd")
    bob.show(4)
    answer = bob.reply(3, "done")
    rpc(served.bob, "CancelTask", id=cancelled)
    ids, everything = listed()
    assert ids == [cancelled, done, read, new]
    assert listed(contextId="c")[0] == listed(status="TASK_STATE_WORKING")[0] == [read]
    assert listed(status="TASK_STATE_FAILED")[0] == []
    since = everything["tasks"][1]["status"]["timestamp"]
    assert listed(statusTimestampAfter=since)[0] == [cancelled, done]

    ids, first = listed(pageSize=3)
    assert (ids, first["totalSize"]) == ([cancelled, done, read], 4)
    rpc(served.bob, "CancelTask", id=read)
    ids, last = listed(pageSize=3, pageToken=first["nextPageToken"])
    assert (ids, last["nextPageToken"]) == ([new], "")

    assert "artifacts" not in json.dumps(everything)
    assert bob.show(answer.id).deliveries[0].state == "queued"
    [task] = listed(contextId="b", includeArtifacts=True)[1]["tasks"]
    assert task["artifacts"][0]["parts"] == [{"text": "done"}]
    assert bob.show(answer.id).deliveries[0].state == "read"
    for bad in ({"pageSize": 0}, {"pageSize": 101}, {"pageToken": "x"}, {"historyLength": -1}):
        assert error_code(rpc(served.bob, "ListTasks", **bad)) == -32602


def test_a_task_that_has_ended_refuses_more_and_keeps_its_answer(served, bob):
    done, cancelled = start(served.bob, "one"), start(served.bob, "two")
    answer = bob.reply(1, "done")
    rpc(served.bob, "CancelTask", id=cancelled)
    for task in (done, cancelled):
        assert error_code(rpc(served.bob, "SubscribeToTask", id=task)) == -32004
        assert '"code":-32004' in rpc(served.bob, "tasks/resubscribe", id=task).text
        assert error_code(send(served.bob, "more", taskId=task)) == -32004
    assert bob.show(answer.id).deliveries[0].state == "queued"


def test_subscribers_see_the_same_events_whoever_hangs_up(served, bob):
    call = {"jsonrpc": "2.0", "id": 1, "method": "SubscribeToTask"}
    call["params"] = {"id": start(served.bob)}

    def subscribe():
        with httpx.stream("POST", served.bob, json=call, headers=AUTH, timeout=30) as response:
            for line in response.iter_lines():
                if line.startswith("data:"):
                    yield json.loads(line.removeprefix("data:"))["result"]

    leaving, one, other = streams = [subscribe() for _ in range(3)]
    assert [list(next(stream)) for stream in streams] == [["task"]] * 3
    leaving.close()
    bob.reply(1, "done")
    artifact, status = events = list(one)
    assert events == list(other)
    assert artifact["artifactUpdate"]["artifact"]["parts"] == [{"text": "done"}]
    assert status["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"


@pytest.mark.parametrize("streaming", [False, True])
def test_a_caller_that_waits_for_days_gets_the_answer(world, bob, monkeypatch, streaming):
    db, days, monotonic = world.database(), [], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + len(days) * 86400)

    async def hung_up():
        days.append("another")
        if len(days) == 3:
            bob.reply(1, "at last")
        return False

    async def call():
        handler = MemberHandler(
            db.home, addressed_member(db, "default", "Bob"), hung_up, lambda: False
        )
        message = types.Message(message_id="m", parts=[{"text": "hi"}])
        request = types.SendMessageRequest(message=message)
        if streaming:
            return [event async for event in handler.on_message_send_stream(request, None)][-1]
        return await handler.on_message_send(request, None)

    assert asyncio.run(call()).status.state == types.TaskState.TASK_STATE_COMPLETED


def test_a_card_shows_skills_to_those_with_the_token(served, bob):
    bob.set_profile(skills="sql")
    url = f"{served.bob}.well-known/agent-card.json"
    for headers, skills in ({}, []), ({"Authorization": f"Bearer {TOKEN}"}, ["sql"]):
        card = httpx.get(url, headers=headers).json()
        assert [skill["name"] for skill in card["skills"]] == ["Message", *skills]


def test_a_card_can_be_cached_until_it_changes(served, bob):
    url = f"{served.bob}.well-known/agent-card.json"
    headers = httpx.get(url, headers=AUTH).headers
    assert (headers["Cache-Control"], headers["Vary"]) == ("private, max-age=60", "Authorization")
    again = {**AUTH, "If-None-Match": f"W/{headers['ETag']}"}
    assert httpx.get(url, headers=again).status_code == 304
    bob.join(headless=True, description="new")
    assert httpx.get(url, headers=again).json()["description"] == "new"


def test_only_a_call_with_the_same_files_is_a_repeat(served, bob):
    for raw in ("YSxi", "YSxi", "iVBO"):
        send(served.bob, parts=[{"raw": raw, "filename": "/etc/x"}])
    got = [(m.body, m.attachments[0].name, bob.attachment(m.id)) for m in bob.inbox()]
    assert got == [("(files only)", "x", b"a,b"), ("(files only)", "x", b"\x89PN")]


def test_the_largest_attachment_reaches_another_swarm(world, served, bob):
    content = b"0123456789abcdef" * (25 * 2**16)
    (world.project / "big.txt").write_bytes(content)
    far = world.member("Far", "other")
    world.swarm(
        "register-a2a",
        "Bob",
        "--endpoint",
        served.bob,
        "--token-env",
        "T",
        "-s",
        "other",
        env={"T": TOKEN},
    )
    far.send("Bob", "see", attach=["big.txt"])
    [message] = bob.inbox(wait=60)
    assert (message.body, bob.attachment(message.id) == content) == ("see", True)


def test_a_part_is_delivered_or_its_message_is_refused(served, bob):
    unknown = {"kind": "file", "file": {"bytes": "YSxi"}}
    assert error_code(send(served.bob, parts=[{"text": "See:"}, unknown])) == -32005
    for too_much in ([{"raw": "YSxi"}] * 21, [{"raw": "AAAA" * (25 * 2**20 // 3 + 1)}]):
        assert error_code(send(served.bob, parts=too_much)) == -32602
    table = {"raw": "YSxi", "mediaType": "text/csv", "filename": "a.csv"}
    send(served.bob, parts=[{"text": "See \ud83d"}, table, {"data": ["c"]}])
    assert [message.body for message in bob.inbox()] == ['See \ufffd\n(file: a.csv)\na,b\n["c"]']


@pytest.mark.parametrize("character", ["я", "\x01"], ids=["cyrillic", "control"])
def test_the_largest_body_fits_however_it_is_escaped(world, served, bob, alice, character):
    body = character * (2**20 // len(character.encode()))
    assert send(served.bob, body).status_code == 200
    world.swarm("register-a2a", "Far", "--endpoint", served.bob, "--token-env=T", env={"T": TOKEN})
    [direct] = bob.inbox()
    alice.send("Far", body)
    [relayed] = bob.inbox(wait=60)
    assert {direct.body, relayed.body} == {body}
