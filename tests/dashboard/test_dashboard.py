import pytest

from swarm_bus.errors import WaitTimeout
from tests.support.viewer import watch


@pytest.mark.parametrize("size", [(80, 24), (140, 40)])
def test_it_follows_the_swarm_and_reads_nobodys_mail(world, puppet, alice, size):
    async def script(viewer):
        await viewer.sees("Bob", "idle", "No messages")
        puppet.set(mode="dialog")
        alice.set_status("[b]planning")
        alice.tasks.add("[/]migrate", deadline=0)
        alice.lease("src/db")
        alice.send("Bob", "[red]not markup[/] \x1b[31m")
        await viewer.sees("NEEDS YOU", "1 unread", "[b]planning", "OVERDUE [/]migrate", "src/db/**")
        await viewer.sees("[red]not markup[/] \\x1b[31m", "queued: dialog open")
        await viewer.press("p")
        await viewer.sees("Bob's screen", "Do you want to proceed?")
        await viewer.press("down")
        await viewer.sees("not in a pane")

    watch(world, script, size)
    assert alice.member("Bob").unread == 1


def test_filter_search_switch_and_help(world, alice, bob):
    world.member("Carol").send("Bob", "about pears")
    alice.send("Bob", "about apples")
    world.member("Spy", "other").broadcast("about plums")

    async def script(viewer):
        await viewer.sees("apples", "pears", "3 members", absent=["plums"])
        await viewer.press("f")
        await viewer.sees("with Alice", "apples", absent=["pears"])
        await viewer.press("escape", "slash", *"pear[", "enter")
        await viewer.sees("pears", absent=["apples"])
        await viewer.press("s")
        await viewer.sees("swarm other", "plums", absent=["Alice"])
        await viewer.press("question_mark")
        await viewer.sees("switch to the next swarm")

    watch(world, script)


def test_notes_and_votes_are_listed(world, alice):
    async def script(viewer):
        alice.notes.set("api", "text")
        await viewer.sees("note api version 1 by Alice")
        alice.votes.open("Which?", ["A", "B"])
        await viewer.sees("vote 1 Which? A 0, B 0")

    watch(world, script)


def test_the_human_posts_and_reads_one_channel(world, alice, bob):
    bob.channels.subscribe("api")
    (world.project / "[b]crop.csv").touch()
    alice.send("Bob", "about pears", attach=["[b]crop.csv"])

    async def script(viewer):
        await viewer.sees("pears", "attached: [b]crop.csv")
        await viewer.press("c", *"api", "space", *"plums", "enter")
        await viewer.sees("Human → #api Bob")
        await viewer.press("slash", "number_sign", *"api", "enter")
        await viewer.sees("plums", absent=["pears"])

    watch(world, script)


def test_the_human_writes_to_one_or_all(world, alice, bob):
    async def script(viewer):
        await viewer.sees("2 members")
        await viewer.press("down", "m", *"psst", "enter", "b", *"all", "enter")
        await viewer.sees("#2 Human")
        await viewer.press("m", *"late")
        bob.leave()
        await viewer.press("enter")
        await viewer.sees("Not sent", "late")

    watch(world, script)
    sent = [(m.sender, m.body, [d.to for d in m.deliveries]) for m in alice.log(party="Bob")]
    assert sent == [("Human", "psst", ["Bob"]), ("Human", "all", ["Alice", "Bob"])]
    assert [member.name for member in alice.members()] == ["Alice"]
    assert [message.from_user for message in alice.inbox()] == [True]


def test_a_name_given_with_as_is_joined(world, alice):
    async def script(viewer):
        await viewer.sees("1 member")
        await viewer.press("m", *"hi", "enter")
        await viewer.sees("#1 Owner", "2 members")

    watch(world, script, acting="Owner")


def test_a_draft_keeps_its_lines_and_outlasts_stray_keys(world, alice):
    async def script(viewer):
        await viewer.sees("1 member", absent=["1 members"])
        await viewer.press("m")
        viewer.paste("one\ntwo")
        await viewer.press("q", "tab", "q", "m", "shift+tab", "enter")
        await viewer.sees("#1 Human")

    watch(world, script)
    assert [message.body for message in alice.inbox()] == ["one\ntwoq"]


@pytest.mark.parametrize("has_joined", [False, True])
def test_writing_to_an_asker_answers_once(world, alice, has_joined):
    if has_joined:
        world.member("Human")
    asker = world.start("swarm", "ask", "Human", "which?", "--as", "Alice", "--timeout", "1h")

    async def script(viewer):
        await viewer.sees("Alice asks Human", "unknown")
        await viewer.press("m", *"this", "enter", "m", *"more", "enter")
        await viewer.sees("#3 Human")

    watch(world, script)
    assert "this" in asker.communicate()[0]
    assert [message.reply_to for message in alice.log()] == [None, 1, None]


@pytest.mark.parametrize("broadcasts", [0, 100])
def test_an_answered_question_is_read(world, alice, bob, broadcasts):
    human = world.member("Human")
    with pytest.raises(WaitTimeout):
        alice.ask("Human", "which?", timeout=0)
    for _ in range(broadcasts):
        bob.broadcast("noise")

    async def script(viewer):
        await viewer.sees("3 members")
        await viewer.press("m", *"this", "enter")
        await viewer.sees("re #1")

    watch(world, script)
    assert [delivery.state for delivery in alice.show(1).deliveries] == ["read"]
    assert [message.body for message in human.inbox()] == ["noise"] * broadcasts


def test_many_recipients_are_counted(world, alice):
    members = [world.member(f"M{number}") for number in range(20)]
    alice.broadcast("to all")
    members[0].inbox()

    async def script(viewer):
        await viewer.sees("M0 (read), 19 members (queued: waits in the inbox)")

    watch(world, script)


def test_it_follows_a_database_that_was_started_afresh(world, alice):
    async def script(viewer):
        await viewer.sees("Alice")
        for path in list(world.state.glob("swarm.db*")):
            path.rename(world.project / path.name)
        world.member("Newcomer")
        await viewer.sees("Newcomer", absent=["Alice", "was moved"])

    watch(world, script)


def test_quitting_waits_until_a_message_is_stored(world, alice):
    async def script(viewer):
        await viewer.sees("Alice")
        with world.database().write():
            await viewer.press("m", *"late", "enter", "q", "question_mark")
            await viewer.sees("switch to the next swarm")
        assert [message.body for message in alice.inbox(wait=60)] == ["late"]

    watch(world, script)


def test_fast_typing_reaches_the_line_and_ctrl_c_quits(tmux, alice):
    pane = tmux.open(size=(80, 24))
    pane.run("swarm", "watch")
    pane.shows("Alice")
    pane.type("mquick brown fox\r")
    assert [message.body for message in alice.inbox(wait=60)] == ["quick brown fox"]
    pane.type("\x03")
    pane.shows("$ swarm watch")


def test_in_a_real_terminal_without_colour(tmux, alice, bob):
    alice.send("Bob", "hello there")
    pane = tmux.open(size=(80, 24))
    pane.run("env", "NO_COLOR=1", "swarm", "watch")
    pane.shows("hello there")
    pane.type("q")
    pane.shows("$ env")
