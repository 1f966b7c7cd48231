"""Members hear of what a merge does to their tasks."""

from tests.support import wait_for


def hears(bus, *words):
    heard = []

    def has_all():
        heard.extend(each.body for each in bus.inbox())
        return all(each in " ".join(heard) for each in words)

    return wait_for(has_all, 20)


def test_owners_and_creators_are_told_what_a_merge_has_changed(hub, server, alice, bob):
    for title in ("Done apart", "Claimed twice"):
        alice.tasks.claim(alice.tasks.add(title).id)
    alice.tasks.add("Next", after=[1])
    wait_for(lambda: len(bob.tasks.list()) == 3)
    bob.links.unlink()
    bob.tasks.done(bob.tasks.claim(1).id)
    bob.tasks.claim(2)
    bob.tasks.add("Bob's")
    alice.tasks.add("Alice's")
    server.link(hub)

    assert hears(alice, "Task 1 is done, and Bob has it. Stop work on it.", "Task 3 is ready")
    assert hears(
        bob, "Task 2 is claimed, and Alice has it. Stop work on it.", "Task 4 is now task 5."
    )
