"""Commands that delete: they are never reached by accident, ask a person, and say what goes."""

import pytest

from swarm_bus import Bus
from swarm_bus.errors import Invalid, WaitTimeout
from tests.support import wait_for


@pytest.fixture
def history(world, alice, bob):
    alice.send("Bob", "read")
    bob.inbox()
    alice.send("Bob", "unread")
    alice.tasks.add("job")
    alice.tasks.done(alice.tasks.claim().id)
    alice.lease("a.py")
    world.member("Carol").leave()


HELD = "2 members, 1 former member, 2 messages (1 unread), 1 task, 1 lease, 11 events"


@pytest.mark.parametrize("typo", ["resume", "rest", "delte", "prun", "read-", "dwn", "reinstall"])
def test_a_mistyped_command_never_leads_to_one_that_deletes(world, typo):
    offered = world.swarm(typo, code=2).partition("Did you mean")[2]
    assert offered.strip(' "?\n') in ("", "read", "install")


def test_a_mistyped_swarm_never_leads_to_deleting_another(world):
    world.swarm("create", "test1")
    for command in (["delete", "test2"], ["reset", "-s", "test2"]):
        assert "test1" not in world.swarm(*command, code=1)


DELETING = [
    ["reset"],
    ["reset", "--all"],
    ["delete", "default"],
    ["restore", "default"],
    ["prune", "--older-than", "0"],
    ["reap", "--name", "Bob", "--force"],
    ["down", "--clean"],
    ["leave"],
    ["release"],
    ["unregister-a2a", "Bob"],
]


@pytest.mark.parametrize("command", DELETING, ids=" ".join)
def test_an_empty_name_is_refused(world, history, alice, command):
    before, me = alice.latest_event(), {"SWARM_AGENT_NAME": "Alice"}
    for flags in (["-s", ""], ["--as", ""]):
        assert "is empty" in world.swarm(*flags, *command, env=me, code=1)
    refusal = world.swarm(*command, env=me | {"SWARM_NAME": ""}, code=1)
    assert refusal.startswith("SWARM_NAME is empty")
    assert (alice.latest_event(), len(alice.log())) == (before, 2)


def test_every_way_to_give_an_empty_name_is_refused(world, history, alice):
    for variable in ("SWARM_ID", "SWARM_AGENT_NAME", "SWARM_HOME"):
        assert f"{variable} is empty" in world.swarm("reset", env={variable: ""}, code=1)
    for command in (["reap", "--all", "--force", "--name"], ["delete"], ["reset", "-s"]):
        for name in ("", " "):
            assert "is empty" in world.swarm(*command, name, code=1)
    for empty in ({"swarm": ""}, {"name": ""}, {"home": ""}):
        with Bus(**empty) as bus:
            for call in (bus.reset, bus.reap, bus.down, lambda: bus.prune(0)):
                with pytest.raises(Invalid, match="is empty"):
                    call()
    assert len(alice.members()) == 2


def test_an_empty_name_does_not_share_the_default_swarm(world, alice):
    assert "--swarm is empty" in world.swarm("link", "nats://127.0.0.1:9", "-s", "", code=1)


def test_an_empty_name_is_harmless_where_it_decides_nothing(world, alice):
    assert len(world.json("-s", "", "members")) == 1
    world.swarm("reset", "-s", "default", env={"SWARM_NAME": ""})
    assert alice.members() == []


@pytest.mark.parametrize(
    ("command", "said"), [(["reset"], "Reset"), (["delete", "default"], "Deleted")]
)
def test_a_script_is_not_asked_and_is_told_all_that_went(world, history, command, said):
    assert world.swarm(*command).splitlines() == [
        f'{said} swarm "default": removed {HELD}',
        "To undo: swarm restore default@1",
    ]


def test_json_has_the_swarm_as_it_was_and_what_went(world, history):
    [before] = world.json("swarms")
    [went] = world.json("reset")
    assert went.items() >= before.items()
    assert (went["counts"]["unread_messages"], went["backup"]) == (1, "default@1")


@pytest.mark.parametrize(
    ("command", "preview"),
    [
        (["reset"], HELD),
        (["delete", "default"], HELD),
        (["prune", "--older-than", "0"], "1 message, 1 task, 11 events"),
    ],
)
def test_a_person_sees_what_would_go_and_is_asked(world, history, alice, tmux, command, preview):
    def answer(keys):
        pane = tmux.open(size=(200, 30))
        pane.run("swarm", *command)
        pane.shows("Go ahead? [y/N]")
        assert preview in pane.screen()
        pane.type(keys)
        return pane

    answer("\r").shows("Nothing was changed")
    assert len(alice.log()) == 2
    pane = answer("y\r")
    wait_for(lambda: pane.screen().count(preview) == 2, explain=pane.screen)
    assert len(alice.log()) < 2


def test_yes_skips_the_question(history, tmux):
    pane = tmux.open()
    pane.run("swarm", "reset", "--yes")
    pane.shows("To undo")


def test_a_capital_m_is_refused_where_it_could_mean_months(world, history, alice):
    for command in (
        ["prune", "--older-than"],
        ["log", "--since"],
        ["task", "add", "x", "--deadline"],
    ):
        assert "minutes or months" in world.swarm(*command, "6M", code=2)
    world.swarm("--as", "Alice", "lease", "b.py", "--for", "6M")
    world.database().run("UPDATE messages SET created_at = created_at - 40")
    assert world.json("prune", "--older-than", "1D")["messages"] == 0
    assert world.json("prune", "--older-than", "30s")["messages"] == 1


@pytest.mark.parametrize("age", ["7", "7.5", " 7 "])
def test_prune_needs_a_unit(world, history, alice, age):
    world.database().run("UPDATE messages SET created_at = created_at - 40")
    before = alice.log()
    assert "Give a unit" in world.swarm("prune", "--older-than", age, code=2)
    assert alice.log() == before


def test_prune_counts_all_that_goes(world, history, alice):
    foreseen = alice.cleanup.prune(0, dry_run=True)
    assert foreseen == {"messages": 1, "tasks": 1, "events": 11}
    assert world.json("prune", "--older-than", "0") == foreseen
    assert world.swarm("prune", "--older-than", "0") == "Deleted 0 messages, 0 tasks, 0 events.\n"


def test_prune_keeps_a_question_while_its_asker_waits(world, alice, bob):
    asker = world.start("swarm", "--as", "Alice", "ask", "Bob", "which?", "--timeout", "1h")
    [question] = bob.inbox(wait=60)
    assert bob.prune(0) == 0
    bob.reply(question.id, "this one")
    assert "this one" in asker.communicate()[0]
    assert bob.prune(0) == 2


def test_prune_keeps_a_question_for_as_long_as_a_late_answer_could_come(alice, bob):
    with pytest.raises(WaitTimeout):
        alice.ask("Bob", "which?", timeout=0)
    bob.inbox()
    assert bob.prune(0) == 0
    alice.leave()
    assert bob.prune(0) == 1
