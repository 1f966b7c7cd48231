import time

import pytest

from swarm_bus.errors import Invalid, NotFound
from swarm_bus.mail.mentions import mentioned
from swarm_bus.teams.document import DEFAULT_PATH
from tests.support.manual import blocks

QUIET = "quiet: waits for its next turn"


def woken(receipt):
    return {each.to: each.reason != QUIET for each in receipt.deliveries}


@pytest.mark.parametrize(
    "text",
    [
        "@Bob",
        "ask @bob.",
        "(@Bob), look",
        "**@BOB**: it's @Bob's",
        "请@Bob 看",
        "`x` @Bob `y`",
        "a stray ` and @Bob",
        "a stray `\n\n@Bob and another `",
        "```\ncode\n```\n@Bob",
        "```x``` @Bob",
        "@Bob\nplease look",
        "@Bob\nclass names are wrong",
        "list:\n\n    - @Bob this",
        "@Bob/@Carol look",
        "@Ann/@Carol/@Bob look",
        "wait...@Bob...look",
        "@Bob\npublic API changed; look",
        "@Bob\nprivate keys leak (see the log)",
        "(https://example.com),@Bob",
    ],
)
def test_a_mention(text):
    assert "bob" in mentioned(text)


@pytest.mark.parametrize(
    "text",
    [
        "ann@Bob",
        "josé@Bob",
        "@Bob@example.com",
        "https://example.com/@Bob",
        "https://example.com/#@Bob https://example.com/?a=1&@Bob",
        "@Bob/parser",
        "node_modules/@types/@Bob",
        "@Bob\nprivate Clock clock; // injected",
        "@Bobby @Bob-2 @Bob.route",
        "@Bob(retries=2)",
        "@Bob\n@other(1)\nasync def f():",
        "  @Bob\r\n  class A:",
        "@Bob\npublic String name() {",
        "`@Bob`",
        "``a ` @Bob``",
        "```py\n\n@Bob\n```",
        "~~~\n```\n@Bob",
        "code:\n\n    x = 1\n    y = a @Bob",
    ],
)
def test_no_mention(text):
    assert "bob" not in mentioned(text)


@pytest.mark.parametrize("piece", ["@", "`", "` ``", "@a\n", " ", "public ", "> ", "@a()#", "@a/"])
def test_a_long_post_is_read_quickly(piece):
    began = time.process_time()
    mentioned(piece * (200_000 // len(piece)) + "@x\ndef f():")
    assert time.process_time() - began < 2


def test_who_is_reached_and_who_is_woken(world, alice, bob):
    carol, dave = world.member("Carol"), world.member("Dave")
    for member in (alice, bob, carol, bob):
        member.channels.subscribe("#Api")
    assert woken(alice.channels.post("api", "news")) == {"Bob": False, "Carol": False}
    named = alice.channels.post("#API", "@dave @Bob @Alice @Nobody")
    assert woken(named) == {"Bob": True, "Carol": False, "Dave": True}
    assert woken(dave.channels.post("api", "@all")) == {"Alice": True, "Bob": True, "Carol": True}
    carol.channels.unsubscribe("api")
    bob.leave()
    assert woken(alice.channels.post("api", "@Human @Bob")) == {"Human": True}
    assert [(each.channel, each.body) for each in carol.inbox()] == [
        ("Api", "news"),
        ("Api", "@dave @Bob @Alice @Nobody"),
        ("Api", "@all"),
    ]
    world.member("Bob")
    assert alice.channels.get("api").subscribers == ("Alice", "Bob")


def test_a_reply_stays_in_the_channel_and_a_newcomer_reads_it(world, alice, bob):
    world.member("Carol").channels.subscribe("api")
    first = alice.channels.post("api", "@Bob which port?")
    alice.send("Bob", "private"), alice.channels.post("other", "elsewhere")
    world.member("Eve", "far").channels.post("api", "another swarm's")
    assert woken(bob.reply(first.id, "8080")) == {"Alice": True, "Carol": False}
    assert woken(bob.reply(first.id, "@all", quiet=True)) == {"Alice": False, "Carol": False}
    assert woken(alice.reply(first.id, "or socket")) == {"Carol": False}
    history = world.member("Dave").log(channel="#api")
    assert [each.body for each in history] == ["@Bob which port?", "8080", "@all", "or socket"]
    assert [each.body for each in bob.log(channel="api", search="port")] == ["@Bob which port?"]


def test_bad_input_stores_nothing(alice):
    for name, body in [("#", "x"), ("a b", "x"), ("##a", "x"), ("api", " ")]:
        with pytest.raises(Invalid):
            alice.channels.post(name, body)
    assert alice.channels.list() == []
    alice.channels.subscribe("design")
    with pytest.raises(NotFound, match='Did you mean "design"'):
        alice.log(channel="desing")
    with pytest.raises(NotFound):
        alice.channels.unsubscribe("desing")
    with pytest.raises(NotFound, match="swarm post"):
        alice.send("#design", "hello")


def test_the_manuals_commands(world, alice, bob):
    world.member("Carol")
    done = world.run("sh", "-ec", blocks("docs/guides/channels.md", "sh")[0])
    assert done.stderr == ""
    assert "Alice → #api" in done.stdout
    assert "[SWARM from Alice]: (in #api) Errors now" in world.swarm("inbox", "--as", "Bob")
    assert world.json("inbox", "--as", "Carol")[0]["channel"] == "api"
    assert "nobody else subscribes" in world.swarm("post", "apo", "lost?", "--as", "Bob")


def test_channels_come_back_with_a_backup(alice, bob):
    bob.channels.subscribe("api")
    alice.channels.post("api", "kept")
    before = alice.channels.list()
    [removal] = alice.cleanup.reset()
    assert alice.channels.list() == []
    alice.cleanup.restore(removal.backup)
    assert alice.channels.list() == before
    assert [(each.channel, each.body) for each in bob.inbox()] == [("api", "kept")]


def test_a_team_file_with_a_bad_channel_is_refused(world, alice, stub):
    path = world.project / DEFAULT_PATH
    path.write_text('[[agents]]\nname = "Dev"\nchannels = ["a b"]\n')
    with pytest.raises(Invalid, match="not a valid name"):
        alice.plan()


def test_only_the_person_is_told_which_swarm_has_a_member(world, alice):
    dev = world.member("Dev", "shop")
    assert "add --swarm default" in world.person("send", "alice", "hi", "--swarm", "shop", code=1)
    with pytest.raises(NotFound, match=r'^There is no "Alice" in swarm "shop"\. `swarm members`'):
        dev.send("Alice", "hi")
