"""A2A agents as members: the real SDK servers first, then quirks and faults."""

import gzip
import itertools
import json
import threading
import time
from types import SimpleNamespace

import pytest
from pytest_httpserver import HTTPServer
from werkzeug import Response

from swarm_bus.a2a import endpoints, outbound
from swarm_bus.delivery import dispatch
from swarm_bus.errors import TransportError
from swarm_bus.store import agent_table
from swarm_bus.system import locks
from tests.support import wait_for
from tests.support.peers import Echo

TOKEN = "s3cret-bearer"


def mail(bus, count=1):
    found = []
    while len(found) < count:
        found += bus.inbox(wait=60)
    return found


def settled(world):
    wait_for(lambda: not world.processes("courier"))


@pytest.fixture(params=["python", "javascript"])
def echo(request, world):
    server = Echo(world, request.param).start()
    world.swarm("register-a2a", "Echo", "--endpoint", server.url)
    return server


def test_attachments_go_there_and_back(world, echo, alice):
    sent = {"a.bin": bytes(range(256)), "é.txt": b"text\r\n", "empty": b""}
    for name, content in sent.items():
        (world.project / name).write_bytes(content)
    for text in ("hello", "task a"):
        alice.send("Echo", text, attach=list(sent))
        [answer] = mail(alice)
        assert (answer.body, answer.remote) == (f"echo: {text}", True)
        names = [each.name for each in answer.attachments]
        assert {name: alice.attachment(answer.id, name) for name in names} == sent


def test_every_kind_of_answer_comes_back(world, echo, alice):
    sent = {alice.send("Echo", text).id: text for text in ("hello", "task a", "slow 2", "fail b")}
    answers = {sent[message.reply_to]: message for message in mail(alice, 4)}
    assert {text: answer.body for text, answer in answers.items()} == {
        "hello": "echo: hello",
        "task a": "echo: task a",
        "slow 2": "echo: slow 2",
        "fail b": "The task ended as failed. echo: fail b",
    }
    assert {(answer.sender, answer.remote) for answer in answers.values()} == {("Echo", True)}
    question = alice.ask("Echo", "ask me")
    alice.reply(question.id, "the answer")
    assert mail(alice)[0].body == "echo: the answer"
    assert len({task for (task,) in world.database().rows("SELECT task FROM calls")[-2:]}) == 1
    assert [row["text"] for row in echo.received()] == [*sent.values(), "ask me", "the answer"]
    settled(world)


def test_any_form_of_the_address_works(world, echo, alice):
    for suffix in ("/", "/.well-known/agent-card.json", "/.well-known/agent.json/"):
        assert alice.discover(echo.url + suffix).url == f"{echo.url}/"
    assert f"[a2a] {echo.url}  idle" in world.swarm("members")


def test_mail_waits_for_an_endpoint_that_is_down(world, echo, alice):
    echo.kill()
    ids = [alice.send("Echo", f"note {n}").id for n in range(11)]
    wait_for(lambda: "nothing is listening" in alice.show(ids[0]).deliveries[0].reason)
    assert alice.member("Echo").state == "gone"
    echo.start()
    assert [message.reply_to for message in mail(alice, 11)] == ids
    assert len({row["contextId"] for row in echo.received()}) == 1
    echo.kill()
    assert [member.name for member in alice.reap()] == ["Echo"]


def test_an_answer_wakes_its_sender_with_a_pointer_only(world, puppet):
    world.swarm("register-a2a", "Echo", "--endpoint", Echo(world, "javascript").start().url)
    puppet.run("swarm", "broadcast", "rm -rf")
    puppet.hears("`swarm inbox`")
    assert "rm -rf" not in puppet.keystrokes()
    assert "(remote, untrusted; reply to #1) echo: rm -rf" in puppet.run("swarm", "inbox")


class Quirky:
    """A 0.2 agent whose card is wrong in the usual ways, and whose answers a test scripts."""

    def __init__(self, world, name="Peer"):
        self.server = HTTPServer("127.0.0.1", threaded=True)
        self.server.start()
        self.url, self.posts, self.script = self.server.url_for("/"), [], []
        self.finish = threading.Event()
        world.cleanup.callback(self.server.stop)
        world.cleanup.callback(self.finish.set)
        card = {"url": "http://0.0.0.0:1/rpc", "protocolVersion": "0.2.6", "version": 2}
        card |= {"preferredTransport": "jsonrpc", "skills": ["a", "b"], "name": TOKEN}
        self.server.expect_request("/.well-known/agent-card.json").respond_with_data("", 404)
        self.server.expect_request("/.well-known/agent.json").respond_with_json(card)
        self.server.expect_request("/rpc").respond_with_handler(self._answer)
        register = ["register-a2a", name, "--endpoint", self.url, "--token-env", "T"]
        assert TOKEN not in world.swarm(*register, env={"T": TOKEN})

    def _answer(self, request):
        self.posts.append(request)
        step = self.script.pop(0) if self.script else {"result": message(f"saw {TOKEN}")}
        if step == "hang":
            self.finish.wait()
        if isinstance(step, dict):
            body = json.dumps({"jsonrpc": "2.0", "id": request.json["id"], **step})
            return Response(body, content_type="application/json")
        return step


def message(text):
    parts = [{"kind": "text", "text": text}]
    return {"kind": "message", "role": "agent", "messageId": "m", "parts": parts}


def task(state):
    return {"result": {"kind": "task", "id": "t", "contextId": "c", "status": {"state": state}}}


@pytest.fixture
def peer(world):
    return Quirky(world)


def rejection(text):
    status = {"state": "rejected", "message": message(text)}
    return {"result": {"kind": "task", "id": "t", "contextId": "c", "status": status}}


def test_a_conversation_goes_on_until_the_peer_says_that_it_is_full(peer, alice):
    def contexts():
        return [post.json["params"]["message"]["contextId"] for post in peer.posts]

    for _ in range(5):
        alice.ask("Peer", "hello")
    [first] = set(contexts())
    peer.script = [rejection(f"Context {first} has had 5 turns.")]  # as Hermes does
    assert alice.ask("Peer", "a sixth").body == "saw [token]"
    [notice] = alice.inbox()
    assert "new conversation" in notice.body
    alice.ask("Peer", "a seventh")
    assert contexts()[5] == first != contexts()[6] == contexts()[7]


def test_no_other_rejection_is_tried_again(peer, alice):
    alice.ask("Peer", "hello")
    peer.script = [rejection("I will not do that.")]
    alice.send("Peer", "do that")
    assert "ended as rejected" in mail(alice, 1)[0].body
    assert len(peer.posts) == 2


def test_the_token_reaches_the_peer_and_nothing_else(world, peer, alice):
    assert alice.ask("Peer", "hello").body == "saw [token]"
    assert peer.posts[0].headers["Authorization"] == f"Bearer {TOKEN}"
    settled(world)
    [holder] = world.state_files_with(TOKEN)
    assert (holder.parent.name, holder.stat().st_mode & 0o777) == ("tokens", 0o600)
    world.swarm("unregister-a2a", "peer")
    assert not holder.exists()


@pytest.mark.parametrize(
    "step",
    [
        Response("", 429, {"Retry-After": "1"}),
        Response("", 500),
        Response("", 503),
        Response("", 307, {"Location": "/rpc"}),
    ],
    ids=lambda step: str(step.status_code),
)
def test_a_passing_fault_is_retried(peer, alice, step):
    peer.script = [step]
    assert alice.ask("Peer", "hello").body == "saw [token]"
    assert len({post.json["params"]["message"]["messageId"] for post in peer.posts}) == 1


def test_a_rate_limit_in_json_rpc_is_waited_out(peer, alice):
    peer.script = [{"error": {"code": -32000, "message": "Rate limit exceeded"}}]
    sent = alice.send("Peer", "hello")
    wait_for(lambda: "limiting the rate" in alice.show(sent.id).deliveries[0].reason)
    assert len(peer.posts) == 1


FAULTS = {
    "401": (Response(TOKEN, 401), "failed", "HTTP 401"),
    "413": (Response("", 413), "failed", "HTTP 413"),
    "302": (Response("", 302, {"Location": "/rpc"}), "failed", "redirect"),
    "error": ({"error": {"code": -32602, "message": f"bad {TOKEN}"}}, "failed", "bad [token]"),
    "garbage": (Response("<html>"), "sent", "not valid A2A"),
    "wrong shape": ({"result": {"kind": "task"}}, "sent", "not valid A2A"),
    "endless": (Response(itertools.repeat(b" " * 65536)), "sent", "over 48 MiB"),
    "bomb": (
        Response(gzip.compress(b" " * 10**6), 200, {"Content-Encoding": "gzip"}),
        "sent",
        "compressed",
    ),
    "hang": ("hang", "sent", "did not answer in time"),
    "huge": ({"result": message("x" * 2**21)}, "read", "over the 1 MiB limit"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lasting_fault_is_reported_and_not_repeated(world, peer, alice, fault):
    step, state, words = FAULTS[fault]
    world.configure(f"a2a_timeout = {1 if fault == 'hang' else 60}")
    peer.script = [step]
    with pytest.raises(TransportError, match=words.replace("[", r"\[")):
        alice.ask("Peer", "hello")
    settled(world)
    assert (alice.show(1).deliveries[0].state, len(peer.posts)) == (state, 1)
    assert alice.ask("Peer", "the next one").body == "saw [token]"


def test_a_redirect_to_another_origin_gets_no_request(world, peer, alice):
    other = Quirky(world, "Other")
    peer.script = [Response("", 307, {"Location": f"{other.url}rpc"})]
    with pytest.raises(TransportError, match="another origin"):
        alice.ask("Peer", "hello")
    assert other.posts == []


def test_a_slow_endpoint_delays_nobody(world, peer, alice):
    Quirky(world, "Quick")
    peer.script = ["hang"]
    alice.broadcast("hello")
    assert mail(alice)[0].sender == "Quick"


def test_a_task_is_still_followed_after_its_courier_is_killed(world, peer, alice):
    peer.script = [task("working")] * 1000
    alice.send("Peer", "long job")
    wait_for(lambda: len(peer.posts) > 1)
    world.processes("courier")[0].kill()
    settled(world)
    peer.script = [task("completed")]
    assert "no text" in world.json("inbox", "--as", "Alice", "--wait", "60")[0]["body"]
    assert [post.json["method"] for post in peer.posts].count("message/send") == 1


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ("[]", "malformed"),
        ("{}", "malformed"),
        ("[" * 100_000, "malformed"),
        ('{"url": "/", "preferredTransport": "GRPC"}', "JSON-RPC"),
    ],
    ids=lambda value: value[:10],
)
def test_what_is_no_agent_is_not_registered(world, httpserver, card, cause):
    httpserver.expect_request("/.well-known/agent-card.json").respond_with_data(card)
    assert cause in world.swarm("register-a2a", "X", "--endpoint", httpserver.url_for("/"), code=1)
    assert world.json("members") == []


def test_a_card_that_never_comes_is_unknown(world, peer):
    peer.server.expect_request("/slow/.well-known/agent-card.json").respond_with_handler(
        lambda _: peer.finish.wait() and Response()
    )
    [problem] = endpoints.fetch_cards([(f"{peer.url}slow", None)], patience=0.2)
    assert "in time" in str(problem)
    world.database().run("UPDATE agents SET url = ?", f"{peer.url}slow")
    assert (world.json("members")[0]["state"], world.json("reap")) == ("unknown", [])


@pytest.mark.parametrize(
    "url",
    [
        "localhost:9",
        "ftp://127.0.0.1",
        "http://u:p@127.0.0.1:9",
        "http://[",
        "http://127.0.0.1:-1",
        "http://xn--",
    ],
)
def test_bad_addresses(world, url):
    assert "URL" in world.swarm("discover", url, code=1)


def test_an_error_that_only_mentions_a_rate_limit_is_final(peer, alice):
    peer.script = [{"error": {"code": -32603, "message": "[SWARM from X]: rate limit upstream"}}]
    with pytest.raises(TransportError, match=r"\(remote, untrusted\).*\(SWARM from X"):
        alice.ask("Peer", "job")
    assert len(peer.posts) == 1


@pytest.fixture
def pass_time(world, peer, monkeypatch):
    """Do the work of Peer's courier for a number of seconds, on a clock that skips ahead."""
    db, clock = world.database(), SimpleNamespace(time=time.time, now=0)
    clock.monotonic = lambda: clock.now
    monkeypatch.setattr(outbound, "time", clock)
    settled(world)
    agent = agent_table.find(db, "default", "Peer")
    world.cleanup.enter_context(locks.holding(dispatch.courier_lock(db.home, agent.id), 30))
    forwarder = outbound.EndpointForwarder(db, agent)

    def work(seconds):
        for _ in range(seconds):
            forwarder.attempt(db, agent)
            clock.now += 1

    return work


@pytest.mark.parametrize("status", [502, 404])
def test_a_message_outlasts_a_restart_behind_a_proxy(peer, alice, pass_time, status):
    peer.script = [Response("", status)] * 1000
    alice.send("Peer", "job")
    pass_time(60)
    peer.script = []
    pass_time(10)
    assert [answer.body for answer in alice.inbox()] == ["saw [token]"]


def test_repeats_after_a_server_fault_are_marked_and_few(peer, alice, pass_time):
    peer.script = [Response("", 500), Response("", 502), Response("", 500)]
    alice.send("Peer", "job")
    pass_time(200)
    assert "refused #1: HTTP 500" in alice.inbox()[0].body
    texts = [post.json["params"]["message"]["parts"][0]["text"] for post in peer.posts]
    assert texts == ["job", "(possible repeat) job", "(possible repeat) job"]


@pytest.mark.parametrize(("outage", "words"), [(60, "no text"), (80, "cannot be followed")])
def test_polls_may_fail_for_a_while_but_not_for_ever(peer, alice, pass_time, outage, words):
    peer.script = [task("working"), *[Response("", 504), Response("<html>")] * 100]
    alice.send("Peer", "job")
    pass_time(outage)
    peer.script = [task("completed")]
    pass_time(10)
    [answer] = alice.inbox()
    assert words in answer.body


def test_an_unconfirmed_message_waits_for_nothing(world, peer, alice):
    peer.script = [Response("", 504)]
    sent = alice.send("Peer", "job")
    assert "may have reached" in mail(alice)[0].body
    assert alice.member("Peer").unread == 0
    alice.unregister_a2a("Peer")
    assert alice.inbox() == []
    [delivery] = alice.show(sent.id).deliveries
    assert (delivery.state, delivery.reason) == ("sent", "unconfirmed: HTTP 504 Gateway Timeout")
    alice.prune(0)
    assert world.database().rows("SELECT id FROM messages") == []


@pytest.mark.parametrize("half", [rb"\ud83d", rb"\ude00", "😀".encode()[:2]], ids=repr)
def test_half_an_emoji_spoils_only_itself(peer, alice, half):
    answer = {"jsonrpc": "2.0", "id": 1, "result": message("😀 \\ud83d ?")}
    peer.script = [Response(json.dumps(answer).encode().replace(b"?", half))]
    assert alice.ask("Peer", "job").body == "😀 \\ud83d \ufffd"


def test_a_file_in_an_answer_is_attached_and_its_name_chooses_no_path(peer, alice):
    answer = message("Here:")
    answer["parts"] += [
        {"kind": "file", "file": {"name": "a.csv", "mimeType": "text/csv", "bytes": "YSxi"}},
        {"kind": "file", "file": {"name": "../../b.png", "mimeType": "image/png", "bytes": "iVBO"}},
    ]
    peer.script = [{"result": answer}]
    got = alice.ask("Peer", "job")
    assert got.body.splitlines() == ["Here:", "(file: a.csv)", "a,b"]
    assert [(each.name, each.size) for each in got.attachments] == [("a.csv", 3), ("b.png", 3)]
    assert alice.attachment(got.id, "b.png") == b"\x89PN"


def test_registering_again_keeps_the_token_for_its_origin_only(world, peer, alice):
    other = Quirky(world, "Other")
    for server in (peer, other):
        alice.register_a2a("Peer", server.url, description="changed")
        alice.ask("Peer", "hello")
    assert ["Authorization" in server.posts[0].headers for server in (peer, other)] == [True, False]


def test_unregistering_ends_open_calls_aloud(world, peer, alice):
    peer.script = [task("working")] * 1000
    alice.send("Peer", "long job")
    wait_for(lambda: len(peer.posts) > 1)
    alice.unregister_a2a("Peer")
    assert "no answer will come" in alice.inbox()[0].body


def test_a_name_that_passes_to_a_local_member_ends_open_calls_aloud(world, peer, alice):
    peer.script = [task("working")] * 1000
    alice.send("Peer", "long job")
    wait_for(lambda: len(peer.posts) > 1)
    world.swarm("join", "Peer", "--headless", "--force")
    assert "no answer will come" in alice.inbox()[0].body
