"""`swarm serve`, called by the official clients and by another swarm."""

import asyncio
import json
import threading

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client

from swarm_bus import Bus
from tests.support import wait_for
from tests.support.peers import Served, free_port, node_script

TOKEN = "s3cret-bearer"
AUTH = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture
def served(world, bob):
    server = Served(world, "--token-env", "T", env={"T": TOKEN}).start()
    server.bob = f"{server.url}/agents/default/Bob/"
    return server


def answer_in_background(world):
    def answer():
        with Bus(name="Bob") as bob:
            [message] = bob.inbox(wait=60)
            bob.reply(message.id, f"re: {message.body}")

    thread = threading.Thread(target=answer)
    thread.start()
    world.cleanup.callback(thread.join)


def rpc(url, method, headers=AUTH, /, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return httpx.post(url, json=body, headers=headers, timeout=30)


def send(url, text="hello", id="m1", headers=AUTH, **extra):
    """As a 1.0 caller that omits the version header."""
    message = {"messageId": id, "role": "ROLE_USER", "parts": [{"text": text}], **extra}
    eager = {"returnImmediately": True}
    return rpc(url, "SendMessage", headers, message=message, configuration=eager)


@pytest.mark.parametrize("streaming", [False, True])
def test_the_python_client_gets_a_reply(world, served, streaming):
    async def call():
        async with httpx.AsyncClient(headers=AUTH, timeout=60) as session:
            config = ClientConfig(streaming=streaming, httpx_client=session)
            client = await create_client(served.bob, config)
            message = types.Message(
                message_id="m", role=types.Role.ROLE_USER, parts=[{"text": "hi"}]
            )
            return [e async for e in client.send_message(types.SendMessageRequest(message=message))]

    answer_in_background(world)
    events = "".join(map(str, asyncio.run(call())))
    assert 'text: "re: hi"' in events
    assert "TASK_STATE_COMPLETED" in events


def test_the_javascript_client_gets_a_reply(world, served):
    answer_in_background(world)
    card = f"{served.bob}.well-known/agent-card.json"
    done = world.run(*node_script(world, "client_js03.mjs"), card, TOKEN, "hi")
    task = json.loads(done.stdout)["result"]
    assert task["status"]["state"] == "completed"
    assert task["artifacts"][0]["parts"][0]["text"] == "re: hi"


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
        (send(served.bob, headers={}), 401),
        (send(served.bob, headers={"Authorization": "Bearer wrong"}), 401),
        (send(served.bob, headers={**AUTH, "Host": "rebound.invalid"}), 421),
        (send(served.bob, headers={**AUTH, "Content-Type": "text/plain"}), 415),
        (httpx.post(served.bob, content=iter([b" " * 2**20] * 2 + [b" "]), headers=as_json), 413),
        (send(served.bob.replace("Bob", "Nobody")), 404),
    ]
    assert [response.status_code for response, _ in refusals] == [code for _, code in refusals]
    for response in (
        send(served.bob, text=" "),
        send(served.bob, text="x" * (2**20 + 1)),
        send(served.bob, id=""),
        httpx.post(served.bob, content=b"{", headers=as_json),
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
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hi"}]}
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    with httpx.Client(headers=AUTH) as client, pytest.raises(httpx.ReadTimeout):
        client.post(served.bob, json=call, timeout=0.5)
    [question] = bob.inbox(wait=30)
    world.member("Carol")
    assert "Bob's to answer" in world.swarm("--as", "Carol", "reply", question.id, "x", code=1)
    assert "different message" in send(served.bob, "another text", id="m").text
    answer = bob.reply(question.id, "late")
    world.swarm("members")
    assert bob.show(answer.id).deliveries[0].state == "queued"


def test_a_storage_fault_asks_the_caller_to_retry(world, served):
    world.database().run("ALTER TABLE requests RENAME TO hidden")
    response = send(served.bob)
    assert (response.status_code, "swarm.db" in response.text) == (503, False)


def test_a_question_from_the_one_being_asked_ends_the_wait(world, served, bob):
    bob.register_a2a("Far", f"http://127.0.0.1:{free_port()}")
    send(served.bob, metadata={"swarm": {"from": "Far"}})
    assert "until you answer #1" in world.swarm("--as", "Bob", "ask", "Far", "port?", code=3)
