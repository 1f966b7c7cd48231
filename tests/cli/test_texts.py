"""A text that the shell has split never lands in another argument."""

import pytest


@pytest.mark.parametrize(
    "command",
    [
        ["task", "add", "Fix it", "--body", "It's failing:", "`make test`"],
        ["task", "add", "Fix it", "--body=It's failing:", "`make test`"],
        ["vote", "open", "Which?", "--option", "A", "--option", "It's", "`b`"],
        ["lease", "a.py", "--reason", "It's", "`mine`"],
        ["send", "Bob", "See these.", "--attach", "a.txt", "b.txt"],
    ],
    ids=" ".join,
)
def test_words_after_an_options_text_are_refused(world, alice, bob, command):
    (world.project / "a.txt").write_text("a")
    assert "takes one argument" in world.swarm(*command, "--as", "Alice", code=2)
    assert (alice.tasks.list(), alice.votes.list(), alice.leases(), alice.log()) == ([], [], [], [])


def test_options_may_come_before_or_after_the_words(world, alice, bob):
    (world.project / "a.txt").write_text("a")
    world.swarm("task", "add", "--body", "spec", "Fix", "it", "--as", "Alice")
    world.swarm("task", "add", "Fix", "it", "--body", "spec", "--to", "Alice", "--as", "Alice")
    assert {(alice.tasks.show(id).title, alice.tasks.show(id).body) for id in (1, 2)} == {
        ("Fix it", "spec")
    }
    world.swarm("send", "Bob", "--attach", "a.txt", "See", "this.", "--as", "Alice")
    assert bob.inbox()[0].body == "See this."
