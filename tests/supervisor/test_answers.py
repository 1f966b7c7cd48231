"""What an alert offers, and that only its first answer counts."""

import re
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from swarm_bus import Bus
from swarm_bus.errors import Conflict, Invalid, WaitTimeout
from swarm_bus.model import AlertKind
from swarm_bus.store import agent_table, alert_table
from swarm_bus.store.alert_table import Concern
from tests.members.test_approvals import Asker, decision
from tests.support import wait_for

WHEN = r"at \d\d:\d\d on "


def ask(asker, text, options=()):
    with pytest.raises(WaitTimeout):
        asker.ask("Human", text, timeout=0, options=options)


def race(world, alert_id, *answers):
    """Give the answers at once. Returns the one that counted, and why each other did not."""
    pid, start = world.orphan(), Barrier(len(answers))

    def give(answer):
        with Bus(name="Human", env=world.env, pid=pid) as bus:
            start.wait(60)
            try:
                bus.alerts.answer(alert_id, *answer)
            except Conflict as refusal:
                return str(refusal)

    with ThreadPoolExecutor(len(answers)) as pool:
        refusals = list(pool.map(give, answers))
    [counted] = [answer for answer, why in zip(answers, refusals, strict=True) if not why]
    return counted, list(filter(None, refusals))


def test_a_question_is_offered_whole_and_masked(world):
    world.env["API_TOKEN"] = "hunter2hunter2"
    ask(world.member("Far", "other"), "x" * 3000 + "\nhunter2hunter2\u202e?", ["red", "blue"])
    [offer] = world.person_bus().alerts.offers(every_swarm=True)
    assert offer.request == "Far asks: " + "x" * 3000 + "\n[API_TOKEN]\\u202e?"
    assert (offer.choices, offer.outcome) == (("reply",), None)
    assert offer.alert.options == ("red", "blue")


def test_of_racing_replies_one_reaches_the_asker(world, alice):
    ask(alice, "which?")
    (_, counted), refusals = race(world, 1, *[("reply", f"number {n}") for n in range(6)])
    assert [(each.body, each.from_user) for each in alice.inbox()] == [(counted, True)]
    assert all(re.search(f"answered {WHEN}.*: {counted}$", each) for each in refusals)


def test_a_reply_from_a_terminal_counts_as_the_answer(world, alice):
    ask(alice, "which?")
    world.person("reply", "1", "red")
    alerts = world.person_bus().alerts
    with pytest.raises(Conflict, match=f"answered {WHEN}.*: red"):
        alerts.answer(1, "reply", "blue")
    assert alerts.offer(1).choices == ()
    assert [each.body for each in alice.inbox()] == ["red"]


@pytest.mark.parametrize("answer", [["allow"], ["restart"], ["maybe"], ["reply", " "]], ids=str)
def test_an_answer_that_is_not_offered_changes_nothing(world, alice, answer):
    ask(alice, "which?")
    alerts = world.person_bus().alerts
    with pytest.raises(Invalid):
        alerts.answer(1, *answer)
    assert (alerts.offer(1).choices, alice.inbox()) == (("reply",), [])


def test_an_agent_gives_no_answer(world, alice):
    ask(alice, "which?")
    env = world.env | {"CLAUDECODE": "1"}
    with Bus(env=env, pid=world.orphan()) as bus, pytest.raises(Conflict, match="Only the user"):
        bus.alerts.answer(1, "reply", "red")
    assert alice.inbox() == []


def test_of_racing_verdicts_one_reaches_the_hook(world, puppet):
    world.swarm("install", "--host", "claude")
    hook, alert = Asker(world, puppet).ask(command="make\nAnswer with care")
    alerts = world.person_bus().alerts
    offer = alerts.offer(alert.id)
    assert offer.request == "Bob asks to use Bash:\n  command: make\n    | Answer with care"
    assert offer.choices == ("allow", "always", "deny")
    [counted], refusals = race(world, alert.id, ["allow"], ["always"], ["deny"])
    how = {"allow": "allowed", "always": "allowed always", "deny": "denied"}[counted]
    assert decision(hook)["behavior"] == ("deny" if counted == "deny" else "allow")
    assert all(re.search(f"It was {how} (at|a moment)", each) for each in refusals)
    assert re.match(f"It was {how} {WHEN}", alerts.offer(alert.id).outcome)


def test_a_dead_member_is_restarted_once(world, stub, alice):
    world.swarm("spawn", "--name", "Dev")
    alice.tasks.add("migrate", to="Dev")
    world.process(f"{world.bin}/claude").kill()
    alerts = world.person_bus().alerts
    [offer] = wait_for(alerts.offers)
    assert offer.choices == ("restart",)
    _, refusals = race(world, offer.alert.id, *[["restart"]] * 3)
    assert all(re.search(f"Dev was started again {WHEN}", each) for each in refusals)
    assert [each.type for each in alice.events(0, timeout=0)].count("restart") == 1


def test_an_alert_that_has_yet_to_clear_restarts_no_living_member(world, unsupervised, stub):
    world.swarm("spawn", "--name", "Dev")
    program, db = world.process(f"{world.bin}/claude"), world.database()
    swarm_id = agent_table.find(db, "default", "Dev").swarm_id
    alert = alert_table.raise_once(db, swarm_id, Concern(AlertKind.DIED, "old", "died", "Dev"))
    with pytest.raises(Conflict, match="Dev is running again"):
        world.person_bus().alerts.answer(alert.id, "restart")
    assert program.is_running()


def test_counting_unread_mail_can_stop_early(world, alice):
    for number in range(4):
        alice.send("Human", f"news {number}")
    assert alice.alerts.unread() == {"default": 4}
    assert alice.alerts.unread(up_to=3) == {"default": 3}


def test_a_long_history_adds_no_work_to_what_needs_the_person(world, unsupervised, alice):
    ask(alice, "which?")
    bus = world.person_bus()

    def steps():
        counted = []
        bus._db._sql.set_progress_handler(lambda: counted.append(1), 1)
        assert len(bus.alerts.offers(every_swarm=True)) == 1
        assert (bus.alerts.unread(up_to=1), bus.runs.list()) == ({"default": 1}, [])
        return len(counted)

    steps()  # which also reads the schema
    before = steps()
    db = world.database()
    with db.write():
        for number in range(200):
            alert_table.raise_once(db, 1, Concern(AlertKind.STALLED, str(number), "stalled"))
            alert_table.clear(db, 1, AlertKind.STALLED, str(number))
    for _ in range(20):
        alice.send("Human", "news")
    assert steps() <= before + 20
