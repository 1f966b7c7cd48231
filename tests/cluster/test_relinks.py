"""What a machine has sent, read and pruned holds when it is unlinked and linked again."""

import subprocess

from swarm_bus.cluster import link_table
from tests.support import wait_for
from tests.support.hubs import Machine, Server


def unlink_with_unsent_mail(hub, server, bob):
    hub.kill()
    wait_for(lambda: not server.standing().connected, 30)
    bob.send("Alice", "urgent")
    bob.links.unlink(force=True)


def test_mail_that_a_forced_unlink_held_back_goes_later(hub, server, alice, bob):
    unlink_with_unsent_mail(hub, server, bob)
    hub.start()
    server.link(hub)
    bob.send("Alice", "later")
    wait_for(lambda: "later" in [each.body for each in alice.log()], 30)
    assert [each.body for each in alice.inbox()] == ["urgent", "later"]


def test_it_does_not_go_to_another_team(world, hub, server, alice, bob):
    unlink_with_unsent_mail(hub, server, bob)
    other = Server(world)
    namesake = Machine(world, "other").link(other).member("Alice")
    server.link(other)
    bob.send("Alice", "later")
    assert [each.body for each in namesake.inbox(wait=30)] == ["later"]


def test_mail_that_was_read_unlinked_gets_its_receipt(hub, server, alice, bob):
    sent = alice.send("Bob", "once")
    wait_for(bob.log)
    bob.links.unlink()
    assert len(bob.inbox()) == 1
    server.link(hub)
    wait_for(lambda: alice.show(sent.id).deliveries[0].state == "read")


def test_it_stays_read_though_its_reader_has_left(hub, laptop, server, alice, bob):
    read = alice.send("Bob", "once")
    wait_for(bob.log)
    bob.links.unlink()
    assert len(bob.inbox()) == 1
    bob.leave()
    server.link(hub)
    wait_for(lambda: alice.show(read.id).deliveries[0].state == "read")
    assert laptop.member("Bob").inbox() == []


def test_pruned_mail_stays_away_and_missed_mail_comes(hub, laptop, server, alice, bob):
    laptop.member("Amy")
    alice.send("Bob", "pruned")
    bob.inbox(wait=30)
    assert wait_for(lambda: bob.prune(0)) == 1  # once the link has made its receipt
    bob.links.unlink()
    alice.send("Amy", "missed")
    wait_for(lambda: not laptop.standing().unsent)
    server.link(hub)
    assert [each.body for each in server.bus().log()] == ["missed"]


def test_a_machine_keeps_its_name_though_a_copy_has_its_key(world, hub, server):
    server.bus().links.unlink()
    wait_for(lambda: not server.workers())
    twin = Machine(world, "twin")
    subprocess.run(["cp", "-R", server.state, twin.state], check=True)
    twin.link(hub).bus().links.unlink()
    for machine in (server, twin):
        assert machine.bus().links.link(hub.url, token_env="HUB_TOKEN").machine == machine.name


def test_their_text_is_marked_again(hub, laptop, alice, bob):
    alice.tasks.add("ours"), bob.tasks.add("theirs"), bob.notes.set("plan", "theirs")
    wait_for(alice.notes.list)
    alice.links.unlink()
    assert not alice.tasks.show(2).remote
    laptop.link(hub)
    marked = [each.remote for each in (*alice.tasks.list(), *alice.notes.list())]
    assert marked == [False, True, True]
    assert link_table.find(alice._db, alice.swarm().id).has_their_text


def test_a_reply_that_was_written_unlinked_goes_later(hub, server, alice, bob):
    alice.send("Bob", "question")
    [question] = bob.inbox(wait=30)
    bob.links.unlink()
    bob.reply(question.id, "answer")
    server.link(hub)
    assert [each.body for each in alice.inbox(wait=10)] == ["answer"]


def test_mail_that_was_never_shared_does_not_claim_to_be_on_its_way(world, hub, alice):
    late = Machine(world, "late")
    carol, namesake = late.member("Carol"), late.member("Alice")
    early = carol.send("Alice", "early")
    namesake.leave()
    late.link(hub)
    later = carol.send("Alice", "later")
    wait_for(lambda: carol.show(later.id).deliveries[0].reason.startswith("on laptop"))
    assert carol.show(early.id).deliveries[0].reason.startswith("not shared")


def test_mail_that_was_read_and_pruned_unlinked_gets_its_receipt(hub, server, alice, bob):
    sent = alice.send("Bob", "once")
    wait_for(bob.log)
    bob.links.unlink()
    assert (len(bob.inbox()), bob.prune(0)) == (1, 1)
    server.link(hub)
    wait_for(lambda: alice.show(sent.id).deliveries[0].state == "read", 10)


def test_a_prune_while_the_hub_is_away_loses_no_receipt(hub, server, alice, bob):
    sent = alice.send("Bob", "once")
    wait_for(bob.log)
    hub.kill()
    wait_for(lambda: not server.standing().connected, 30)
    bob.inbox(), bob.prune(0)
    hub.start()
    wait_for(lambda: alice.show(sent.id).deliveries[0].state == "read", 15)
