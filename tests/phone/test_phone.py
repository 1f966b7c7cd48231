"""The phone, through a real ntfy on loopback. A client stands in for the app."""

import json
import os
import time
from contextlib import closing, suppress
from threading import Thread

import pytest

from swarm_bus import plugins
from swarm_bus.errors import Conflict, Invalid, TransportError, WaitTimeout
from swarm_bus.hosts.base.events import ToolCall
from swarm_bus.members import alerts, approvals
from swarm_bus.model import Alert, AlertKind, ForgeItem, RunState, moment
from swarm_bus.phone import api, outbox, phone_table, relay, taps
from swarm_bus.phone.ntfy import Keys, Server
from swarm_bus.store import alert_table, run_table, secrets, swarm_table
from swarm_bus.store.alert_table import Concern
from swarm_bus.store.run_table import RunRequest, RunResult
from swarm_bus.system import background, locks, processes
from swarm_bus.system.background import Worker
from tests.members.test_approvals import ALLOW, Asker, decision
from tests.members.test_dialogs import ask_user, team_up
from tests.support import wait_for
from tests.support.ntfy import Ntfy, labels
from tests.support.ports import free_port

PROCESS = "-m swarm_bus.phone"


@pytest.fixture
def ntfy(world):
    return Ntfy(world).pair()


@pytest.fixture
def asker(world, puppet):
    world.swarm("install", "--host", "claude")
    return Asker(world, puppet)


def ask(member, text, *options):
    with suppress(WaitTimeout):
        member.ask("Human", text, options=options, timeout=0)


def answers(member):
    return [message.body for message in member.inbox()]


def news(text):
    return Alert(0, "backlog", AlertKind.FORGE, None, text, moment(time.time()), None, None, None)


class ByHand:
    """The process's work, a step at a time."""

    def __init__(self, world, ntfy, monkeypatch):
        monkeypatch.setattr(outbox, "SETTLE", 0)
        monkeypatch.setattr(outbox, "STORM_PERIOD", 3600)
        monkeypatch.setattr(background, "replace", lambda *_: None)
        self.db = world.database()
        world.cleanup.callback(Worker.begin(self.db.home, plugins.PHONE_JOB).end)
        person = world.person_bus()
        ntfy.topic = person.phone.pair(ntfy.url).topic
        pairing = phone_table.pairing(self.db)
        self.keys = keys = Keys.load(self.db.home, pairing.secrets_file)
        self.server = world.cleanup.enter_context(closing(Server(ntfy.url, keys)))
        self.alerts = person.alerts
        self.send = outbox.Outbox(self.db, self.alerts, self.server, pairing).send
        self.ntfy = ntfy

    def hear(self):
        """The server gives all that it has, as it may after a restart."""
        for tap in filter(None, self.server.taps(0, wait=False)):
            taps.hear(self.db, self.alerts, tap)


@pytest.fixture
def by_hand(world, monkeypatch):
    return ByHand(world, Ntfy(world), monkeypatch)


# Pairing


def test_pairing_says_who_sees_what_and_twice_keeps_the_topic(world, alice):
    ntfy = Ntfy(world)
    said = world.person("phone", "--server", ntfy.url)
    assert phone_table.pairing(world.database()).server == ntfy.url  # and so not the default
    again = json.loads(world.person("phone", "--json"))
    assert f"{ntfy.url} will see each alert" in said
    assert f"Topic:  {again['topic']}" in said
    assert "█" in said
    assert again["server"] == ntfy.url
    assert "same topic as before" in world.person("phone", "--server", f"{ntfy.url}/")
    tests = ntfy._session.get(f"{ntfy.url}/{again['topic']}/json?poll=1").text
    assert tests.count("This phone is paired") == 3
    wait_for(lambda: len(world.processes(PROCESS)) == 1)
    assert len(os.listdir(world.state / "tokens")) == 1


def test_off_forgets_all_and_old_buttons_are_dead(world, ntfy, alice):
    ask(alice, "Which?", "a")
    old, topic = ntfy.shows("Which?"), ntfy.topic
    assert "unpaired" in world.person("phone", "--off")
    wait_for(lambda: not world.processes(PROCESS))
    assert world.state_files_with(topic) == []
    assert os.listdir(world.state / "environments") == []
    assert "No phone" in world.person("phone", "--off")
    assert ntfy.pair().topic != topic
    ntfy.tap(old, "a")
    ntfy.tap(ntfy.shows("Which?"), "a", body=old["actions"][0]["body"])
    ntfy.shows("not one of this pairing's")
    assert answers(alice) == []


def test_the_default_server_is_ntfy_sh(world, monkeypatch):
    def stop(url, keys):
        raise TransportError(url)

    monkeypatch.setattr(api, "_test", stop)  # nothing may connect to it
    with pytest.raises(TransportError, match=r"^https://ntfy\.sh$"):
        world.person_bus().phone.pair()


@pytest.mark.parametrize(
    ("server", "complaint"),
    [
        ("", "not an address"),
        ("ntfy.example.invalid", "not an address"),
        ("https://me:pw@127.0.0.1", "holds credentials"),
        ("https://127.0.0.1/topic", "no path"),
        ("http://ntfy.example.invalid", "Use an https"),
    ],
)
def test_a_bad_address_is_refused(world, monkeypatch, server, complaint):
    monkeypatch.setattr(api, "_test", lambda *_: pytest.fail("it would have connected"))
    with pytest.raises(Invalid, match=complaint):
        world.person_bus().phone.pair(server)


def test_a_server_that_is_down_changes_nothing(world, ntfy):
    said = world.person("phone", "--server", f"http://127.0.0.1:{free_port()}", code=1)
    assert "Nothing has changed" in said
    assert phone_table.pairing(world.database()).server == ntfy.url
    assert json.loads(world.person("phone", "--json"))["topic"] == ntfy.topic


def test_an_agent_can_neither_pair_nor_learn_the_topic(world, ntfy, alice):
    for flags in (["--server", ntfy.url], ["--off"]):
        said = world.person("phone", *flags, env={"SWARM_IS_AGENT": "1"}, code=1)
        assert "Only the user" in said
    doctor = world.run("swarm", "doctor").stdout
    assert f"paired through {ntfy.url}" in doctor
    assert ntfy.topic not in doctor + world.log()
    assert secrets.mask(world.database().home)(ntfy.topic) == "[token]"
    assert [path.parent.name for path in world.state_files_with(ntfy.topic)] == ["tokens"]


def test_a_lost_topic_is_reported_and_can_be_replaced(world, ntfy):
    [file] = (world.state / "tokens").iterdir()
    file.unlink()
    assert "topic is lost" in world.run("swarm", "doctor").stdout
    assert "swarm phone --off" in world.person("phone", "--server", ntfy.url, code=1)
    world.person("phone", "--off")
    assert ntfy.topic != ntfy.pair().topic


def test_a_server_with_auth(world, alice):
    ntfy = Ntfy(world, auth=True)
    pair, env = ("phone", "--server", ntfy.url), {"MINE": ntfy.token}
    assert "--token-env" in world.person(*pair, code=1)
    said = world.person(*pair, "--token-env", "MINE", env=env, code=1)
    assert "ntfy access everyone 'swarm-taps-*' write-only" in said
    ntfy.admin("access", "everyone", "swarm-taps-*", "write-only")
    ntfy.pair("--token-env", "MINE", env=env).pair()  # which keeps the token
    ask(alice, f"Is it {ntfy.token}?", "yes")
    shown = ntfy.shows("Is it [token]?")
    assert ntfy.token not in json.dumps(shown)
    ntfy.tap(shown, "yes")
    assert wait_for(lambda: answers(alice)) == ["yes"]


# Taps


def test_the_first_tap_counts_and_every_tap_has_a_receipt(world, ntfy, asker):
    hook, _ = asker.ask(command="make")
    shown = ntfy.shows("command: make")
    assert labels(shown) == ["Allow", "Deny"]
    assert world.state_files_with(shown["actions"][0]["body"]) == []
    ntfy.tap(shown, "Allow", body="0" * 32)
    ntfy.shows("not one of this pairing's")
    assert hook.poll() is None
    ntfy.tap(shown, "Deny")
    ntfy.tap(shown, "Allow")
    assert decision(hook)["behavior"] == "deny"
    assert ntfy.shows("Denied")["sequence_id"] == shown["sequence_id"]
    ntfy.shows("already")
    assert len(ntfy.shown()) == 3


def test_no_allow_on_what_is_cut_or_masked(world, ntfy, asker):
    asker.ask(command="echo " + "é" * 2000 + "; rm -r src")
    cut = ntfy.shows("too long to show")
    asker.ask(command="ls; rm -r src", env={"my_key": "rm -r src"})  # only the hook knows it
    masked = ntfy.shows("command: ls; [my_key]")
    assert labels(cut) == labels(masked) == ["Deny"]
    assert "Cut short" in cut["message"]
    assert "swarm approve 2" in masked["message"]
    hook, _ = asker.ask(command="echo d[key] " + '"' * 2900)
    ntfy.tap(ntfy.shows("d[key]"), "Allow")
    assert decision(hook) == ALLOW


def test_a_question_has_its_options_and_is_withdrawn_if_answered_elsewhere(world, ntfy, alice):
    long = "the one, with; 'quotes' " + "x" * 100
    ask(alice, "First?", "a", long, "c", "d")
    first = ntfy.shows("First?")
    assert len(labels(first)) == 3
    ntfy.tap(first, labels(first)[1])
    assert wait_for(lambda: answers(alice)) == [long]
    ask(alice, "Second?", "a")
    second = ntfy.shows("Second?")
    world.person("reply", "3", "mine")
    wait_for(lambda: not ntfy.shown("Second?"))
    ntfy.tap(second, "a")
    ntfy.shows("Alert 2 has ended already")
    assert answers(alice) == ["mine"]


def test_a_dead_member_is_restarted(world, ntfy, stub, alice):
    world.swarm("spawn", "--name", "Dev")
    alice.tasks.add("migrate", to="Dev")
    world.process(f"{world.bin}/claude").kill()
    died = ntfy.shows("swarm default: died", 60)
    ntfy.tap(died, "Restart")
    ntfy.tap(died, "Restart")
    ntfy.shows("Restarted Dev", 60)
    ntfy.shows("that tap did nothing")
    assert [each.type for each in alice.events(0, timeout=0)].count("restart") == 1


# Outages


def test_an_outage_and_a_kill_lose_nothing(world, ntfy, alice, unsupervised):
    ask(alice, "Before?", "a")
    before = ntfy.shows("Before?")
    ntfy.stop()
    ask(alice, "During?", "b")
    alerts.announce(world.database(), news("Issues wait."))
    wait_for(lambda: "Cannot reach" in world.run("swarm", "doctor").stdout)
    world.process(PROCESS).kill()
    wait_for(lambda: not locks.is_held(plugins.PHONE_JOB.lock(world.database().home)))
    ntfy.start()
    ntfy.tap(before, "a")
    # An agent's command revives it, and it acts as the person all the same.
    world.swarm("swarms", env={"SWARM_IS_AGENT": "1", "SWARM_NAME": "another"})
    [answer] = wait_for(alice.inbox)
    assert (answer.body, answer.from_user) == ("a", True)
    ntfy.shows("Issues wait.")
    ntfy.tap(ntfy.shows("During?"), "b")
    assert wait_for(lambda: answers(alice)) == ["b"]
    assert ntfy.topic not in world.log()


def test_a_429_only_delays(world, alice):
    limits = {"visitor_request_limit_burst": 3, "visitor_request_limit_replenish": "1h"}
    ntfy = Ntfy(world, **limits).pair()
    ask(alice, "Which?", "a")
    wait_for(lambda: "answered 429" in world.log())
    ntfy.stop()
    ntfy.start(visitor_request_limit_burst=100_000)
    ntfy.shows("Which?", 60)
    assert len(ntfy.shown()) == 1


def test_a_tap_is_not_replayed_and_one_that_was_cut_off_is_finished(by_hand, alice):
    db, ntfy = by_hand.db, by_hand.ntfy
    ask(alice, "Which?", "a")
    by_hand.send()
    ntfy.tap(ntfy.shows("Which?"), "a")
    wait_for(lambda: by_hand.hear() or phone_table.pending_taps(db))
    [pending] = phone_table.pending_taps(db)
    for _ in range(2):
        taps.carry_out(db, by_hand.alerts, *pending)
        by_hand.hear()
        by_hand.send()
    assert answers(alice) == ["a"]
    titles = [each["title"] for each in ntfy.events()]
    assert titles == ["swarm default: question", "swarm default: answered"]


def test_a_storm_is_one_notification_whose_alerts_can_be_called_up(by_hand, alice, unsupervised):
    db, ntfy = by_hand.db, by_hand.ntfy
    for number in range(200):
        alert_table.raise_once(db, 1, Concern(AlertKind.LINK, str(number), f"trouble {number}"))
    ask(alice, "Which?", "a")
    by_hand.send()
    alert_table.raise_once(db, 1, Concern(AlertKind.LINK, "late", "one more"))
    by_hand.send()
    [storm] = ntfy.events()
    assert storm["title"] == "swarm: 201 alerts for you"
    ntfy.tap(storm, "Show 5")
    wait_for(lambda: (by_hand.hear(), by_hand.send()) and ntfy.shown("197 alerts"))
    assert labels(ntfy.shows("swarm default: question")) == ["a"]
    assert len(ntfy.shown()) == 6
    alert_table.replace(db, 1, alert_table.open_concerns(db, 1), [])
    by_hand.send()
    assert ntfy.shown() == []


# What is no alert


def test_a_runs_end_comes_once_with_its_result_and_link(by_hand, alice, monkeypatch):
    link = "https://forge.invalid/pulls/7"
    on_forge = run_table.OnForge(pr=ForgeItem(7, link, "open"))
    monkeypatch.setattr(run_table, "on_forge", lambda *_: on_forge)
    ended = news("Run 1 is done.")._replace(kind=AlertKind.FINISHED)
    for _ in range(2):
        alerts.announce(by_hand.db, ended, {"run": 1, "state": "done"})
        by_hand.send()
    [shown] = by_hand.ntfy.events()
    assert (shown["message"], shown["click"]) == ("Run 1 is done.", link)


def test_much_news_at_once_is_joined_and_none_is_left_out(by_hand):
    texts = [f"Run {number} is done. {'x' * 100}" for number in range(60)]
    for text in texts:
        alerts.announce(by_hand.db, news(text))
    by_hand.send()
    shown = [each["message"] for each in by_hand.ntfy.events()]
    assert len(shown) <= 4
    assert [text for text in texts if text not in "".join(shown)] == []


def begin_run(db):
    process = processes.look(os.getpid()).key
    run = run_table.add(db, swarm_table.get(db, "default").id, RunRequest("/"), "Dev", process)
    run_table.set_running(db, run_table.get(db, run))
    return run


def test_the_switch_is_held_back_during_a_run_and_called_off_after_it(by_hand, alice):
    db, ntfy = by_hand.db, by_hand.ntfy

    def held():
        return [each for each in ntfy.events(scheduled=1) if each["event"] == "message"]

    by_hand.send()
    assert held() == []
    run = begin_run(db)
    by_hand.send()
    [first] = held()
    by_hand.send()
    assert held() == [first]
    phone_table.set_switch(db, time.time() - outbox.SWITCH_RENEWAL)
    by_hand.send()
    [renewed] = held()
    assert renewed["id"] != first["id"]
    assert ntfy.events() == []
    run_table.end(db, run, RunResult(RunState.DONE))
    by_hand.send()
    assert held() == []
    assert 86400 / outbox.SWITCH_RENEWAL < 250 / 3


def test_the_server_reports_a_machine_that_has_gone_quiet(by_hand, alice, monkeypatch):
    monkeypatch.setattr(outbox, "SWITCH_DELAY", 11)  # it takes no less than 10
    begin_run(by_hand.db)
    by_hand.send()
    assert "in the middle of a run" in by_hand.ntfy.shows("gone quiet", 60)["message"]


def test_a_real_claude_code_is_answered_and_its_run_is_reported(world, hosts, ntfy):
    dev = team_up(world, hosts, "claude")
    dev.say("ASK{{touch approved}}")
    ntfy.tap(ntfy.shows("command: touch approved", 90), "Allow")
    dev.until((world.project / "approved").exists)
    dev.await_rest()
    dev.submit(ask_user("Which port?"))
    ntfy.tap(ntfy.shows("Which port?", 90), "8080")
    dev.hears('"Which port?"="8080"')
    dev.await_rest()
    world.swarm("down")
    world.run("swarm", "run", "--prompt", "hello")
    assert "swarm report --run 1" in ntfy.shows(": Run 1 ", 90)["message"]


# What the person sees, and who else does


@pytest.mark.parametrize("unseen", "\xa0\xad\u061c\u200f\u2060\u2800\u3164\ufe0f\U000e0041")
def test_a_request_spells_out_what_cannot_be_seen(unseen):
    shown = approvals._in_words(ToolCall(f"B{unseen}ash", {f"a{unseen}": f"é {unseen}# x\t日本"}))
    code = ascii(unseen).strip("'")
    assert shown == f"B{code}ash:\n  a{code}: é {code}# x\t日本"


def test_a_button_sends_no_answer_that_was_not_shown(by_hand, alice):
    options = [f"Drop the tables of the database that is called {n}" for n in ("test", "live")]
    ask(alice, "Which?", *options)
    ask(alice, "Many?", "a", "b", "c", "the fourth")
    ask(alice, "Long? " + "x" * 3000, *options)
    by_hand.send()
    which, many, long = by_hand.ntfy.events()
    assert f"1. {options[0]}\n2. {options[1]}" in which["message"]
    assert [label[:7] for label in labels(which)] == ["1. Drop", "2. Drop"]
    assert "the fourth" in many["message"]
    assert labels(long) == []
    assert "swarm reply 3" in long["message"]


def test_the_process_of_an_old_pairing_sends_nothing_more(world, by_hand, alice):
    person = world.person_bus()
    person.phone.unpair()
    person.phone.pair(by_hand.ntfy.url)
    ask(alice, "Which?", "a")
    alerts.announce(by_hand.db, news("Run 1 is done."))
    with suppress(Conflict):
        by_hand.send()
    assert by_hand.ntfy.events() == []
    assert {each.state for each in phone_table.live(by_hand.db)} == {phone_table.State.DUE}


def test_a_revived_process_has_the_persons_variables_but_not_the_token(world, alice):
    ntfy = Ntfy(world, auth=True)
    ntfy.admin("access", "everyone", "swarm-taps-*", "write-only")
    ntfy.pair("--token-env", "MINE", env={"MINE": ntfy.token, "EDITOR": "ed"})
    assert [path.parent.name for path in world.state_files_with(ntfy.token)] == ["tokens"]
    ask(alice, "Before?", "a")
    ntfy.shows("Before?")
    world.process(PROCESS).kill()
    wait_for(lambda: not locks.is_held(plugins.PHONE_JOB.lock(world.database().home)))
    world.swarm("swarms", env={"SWARM_IS_AGENT": "1"})
    ask(alice, "After?", "a")
    ntfy.shows("After?")
    env = world.process(PROCESS).environ()
    assert env.keys() & {"EDITOR", "MINE", "SWARM_IS_AGENT"} == {"EDITOR"}


def test_lost_variables_are_reported_and_pairing_again_mends_that(world, ntfy):
    [file] = (world.state / "environments").iterdir()
    file.unlink()
    assert "paired through" not in world.run("swarm", "doctor").stdout
    assert ntfy.topic == ntfy.pair().topic
    assert "paired through" in world.run("swarm", "doctor").stdout


def test_a_process_that_never_reaches_the_server_makes_way(world, by_hand, monkeypatch):
    """It may have been started in an agent's sandbox, which has no network."""
    monkeypatch.setattr(relay, "_TRIAL", 0)
    home = by_hand.db.home
    lock = plugins.PHONE_JOB.lock(home)
    os.unlink(lock)
    worker = Worker.begin(home, plugins.PHONE_JOB)
    world.cleanup.callback(worker.end)
    by_hand.ntfy.stop()
    process = relay.Relay(worker, phone_table.pairing(by_hand.db), by_hand.keys)
    thread = Thread(target=process.run, daemon=True)
    thread.start()
    successor = wait_for(lambda: Worker.begin(home, plugins.PHONE_JOB))
    world.cleanup.callback(successor.end)
    wait_for(lambda: not thread.is_alive())


def test_a_request_is_shown_as_it_will_run(ntfy, asker):
    asker.ask(command="[ SWARM = $x ] || rm y")
    assert ntfy.shows("rm y")["message"].endswith("command: [ SWARM = $x ] || rm y")


def test_a_button_from_before_a_reset_answers_nothing(world, ntfy, alice):
    ask(alice, "Old?", "a")
    old = ntfy.shows("Old?")
    world.person("reset", "--yes")
    wait_for(lambda: not ntfy.shown("Old?"))
    carol = world.member("Carol")
    ask(carol, "New?", "a")
    ntfy.shows("New?")
    ntfy.tap(old, "a")
    ntfy.shows("that tap did nothing")
    assert answers(carol) == []
