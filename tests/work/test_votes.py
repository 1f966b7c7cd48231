import pytest

from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.model import VoteState
from tests.support import wait_for
from tests.support.manual import blocks


def results(bus):
    return [each.body for each in bus.inbox(peek=True) if each.sender == "(swarm)"]


def test_voters_are_asked_and_the_opener_is_told_once(world, alice, bob):
    carol = world.member("Carol")
    vote = alice.votes.open("Which?", ["A", "B"])
    assert (vote.state, vote.tally, vote.quorum) == ("open", {"A": 0, "B": 0}, 2)
    assert "swarm vote cast 1 OPTION" in bob.inbox()[0].body
    alice.votes.cast(1, "a"), bob.votes.cast(1, "A")
    with pytest.raises(Conflict, match="it stands"):
        bob.votes.cast(1, "B")
    assert alice.inbox() == []
    assert carol.votes.cast(1, "B")[2:5] == ("decided", {"A": 2, "B": 1}, "A")
    with pytest.raises(Conflict, match="has closed"):
        world.member("Dave").votes.cast(1, "B")
    [result] = results(alice)
    assert 'Vote 1 is decided: "A"' in result


@pytest.mark.parametrize(("second", "quorum", "why"), [("B", 2, "a tie"), ("A", 3, "quorum of 3")])
def test_undecided(alice, bob, second, quorum, why):
    alice.votes.open("Which?", ["A", "B"], quorum=quorum)
    alice.votes.cast(1, "A")
    vote = bob.votes.cast(1, second)
    assert (vote.state, vote.winner) == (VoteState.UNDECIDED, None)
    assert why in results(alice)[0]


def test_the_deadline_closes_it_with_nobody_looking(alice, bob):
    alice.votes.open("Which?", ["A", "B"], timeout=0.5)
    assert "undecided: 0 ballots" in alice.inbox(wait=30)[0].body
    with pytest.raises(Conflict, match="has closed"):
        bob.votes.cast(1, "A")
    assert alice.inbox() == []


def test_those_who_die_or_leave_hold_nothing_up(world, alice, puppet):
    carol = world.member("Carol")
    alice.votes.open("Which?", ["A", "B"])
    assert alice.votes.cast(1, "B").waiting == ("Bob", "Carol")
    carol.leave()
    puppet.quit()
    assert "undecided: 1 ballot, for a quorum of 2" in wait_for(lambda: results(alice))[0]
    assert alice.votes.open("And now?", ["A", "B"]).waiting == ("Alice",)


def test_twenty_racing_processes_count_no_ballot_twice(world, alice):
    names = [f"M{number}" for number in range(10)]
    for name in names:
        world.member(name)
    alice.votes.open("Which?", ["A", "B"]), alice.votes.cast(1, "A")
    racers = [world.start("swarm", "vote", "cast", 1, "B", "--as", name) for name in names * 2]
    assert sorted(racer.wait() for racer in racers) == [0] * 10 + [1] * 10
    assert alice.votes.show(1).tally == {"A": 1, "B": 10}
    assert len(results(alice)) == 1


def test_the_person_asks_and_is_not_awaited(world, alice):
    person = world.person_bus()
    person.votes.open("Which?", ["A", "B"])
    assert alice.inbox()[0].from_user
    assert alice.votes.cast(1, "A").winner == "A"
    assert len(results(person)) == 1


def test_bad_input_stores_nothing(world, alice):
    for options in (["A"], ["A", " a"], ["A", ""], "AB", ["A", "x" * 501]):
        with pytest.raises(Invalid):
            alice.votes.open("Which?", options)
    for more in ({"quorum": 0}, {"quorum": 3}, {"timeout": 0}, {"timeout": 1e30}):
        with pytest.raises(Invalid):
            alice.votes.open("Which?", ["A", "B"], **more)
    assert alice.votes.list() == []
    alice.votes.open("Which?", ["A", "B"])
    with pytest.raises(Invalid, match="'A', 'B'"):
        alice.votes.cast(1, "C")
    with pytest.raises(NotFound):
        world.member("Eve", "far").votes.cast(1, "A")
    assert alice.votes.show(1).ballots == {}


def test_an_open_vote_comes_back_with_a_backup(alice, bob):
    alice.votes.open("Which?", ["A", "B"])
    before = bob.votes.cast(1, "A")
    [removal] = alice.cleanup.reset()
    alice.cleanup.restore(removal.backup)
    assert alice.votes.list() == [before]


def test_the_manuals_commands(world, alice, bob):
    done = world.run("sh", "-ec", blocks("docs/guides/notes.md", "sh")[1])
    assert done.stderr == ""
    assert "SQLite    2  Alice, Bob" in done.stdout
    assert world.json("vote", "show", "1")["tally"] == {"SQLite": 2, "Postgres": 0}
    assert "decided  SQLite" in world.swarm("vote", "list")


def test_a_ballot_may_look_like_a_flag(world, alice, bob):
    alice.votes.open("Ship it?", ["+1", "-1"])
    assert world.json("vote", "cast", "1", "-1", "--as", "Bob")["ballots"] == {"Bob": "-1"}
