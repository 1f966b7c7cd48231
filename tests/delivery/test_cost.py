"""Prices and `max_cost`, on transcripts that are written here in Claude Code's shape."""

import time

import pytest

from swarm_bus.delivery import usage
from swarm_bus.errors import Invalid
from swarm_bus.store import conversation_table, team_table
from swarm_bus.store.team_table import TeamSettings
from swarm_bus.supervisor import rules
from swarm_bus.supervisor.watch import Watch
from tests.support.hooked import fire
from tests.support.runs import write_team
from tests.support.transcripts import append, line

SONNET = {"model": "claude-sonnet-4-5"}  # a million tokens cost $3 in, $15 out and $0.30 cached


@pytest.fixture
def reply(world, puppet):
    path = world.home / ".claude/projects/-project" / f"{puppet.session}.jsonl"
    return lambda *args, **keys: append(path, line(puppet.session, *args, **keys))


def concerns(world, alice):
    facts = Watch(world.database(), alice.swarm().id).facts(time.time())
    return [each.text for each in rules.decide(facts, time.time()).concerns]


def test_each_kind_of_token_has_its_price(alice, reply):
    cache = {
        "cache_read_input_tokens": 100_000,
        "cache_creation_input_tokens": 30_000,
        "cache_creation": {"ephemeral_1h_input_tokens": 10_000},
    }
    reply("a", 10_000, 1000, cache=cache, message=SONNET)
    cost = 0.03 + 0.015 + 0.03 + 0.075 + 0.06
    assert alice.member("Bob").usage == (140_000, 1000, 100_000, pytest.approx(cost))


def test_many_small_requests_do_not_pay_the_price_of_a_large_one(alice, reply):
    for name in "abcde":
        reply(name, 100_000, 0, message=SONNET)
    assert alice.member("Bob").usage.cost == pytest.approx(1.5)


def test_a_reply_that_grows_is_priced_again(alice, reply):
    reply("a", 1000, 0, message=SONNET)
    assert alice.member("Bob").usage.cost == pytest.approx(0.003)
    reply("a", 1000, 1000, message=SONNET)
    assert alice.member("Bob").usage.cost == pytest.approx(0.018)


def test_one_unknown_model_makes_the_cost_unknown(alice, reply):
    reply("a", message=SONNET)
    reply("b", message={"model": "homemade"})
    assert alice.member("Bob").usage == alice.report().usage == (200, 14, 0, None)


def test_max_cost_holds_mail_until_it_is_raised(world, puppet, alice, reply):
    world.swarm("install", "--host", "claude")
    alice.control.set_max_cost(0.25)
    puppet.set(mode="busy")
    alice.send("Bob", "one more thing")
    reply("a", 100_000, 0, message=SONNET)
    [alert] = concerns(world, alice)
    assert "about $0.30 of its $0.25" in alert
    assert fire(puppet, "stop") == ""
    alice.control.set_max_cost(1)
    assert not usage.is_spent(world.database(), alice.swarm().id)
    with pytest.raises(Invalid, match="above 0"):
        alice.control.set_max_cost(float("nan"))


def test_the_count_starts_anew_and_what_came_before_stays_on_record(world, alice, reply):
    db, swarm_id = world.database(), alice.swarm().id
    team_table.save(db, swarm_id, TeamSettings(max_cost=0.25))
    reply("a", 100_000, 0, age=5, message=SONNET)
    assert usage.in_swarm(db, swarm_id)["Bob"].cost == pytest.approx(0.3)
    assert usage.is_spent(db, swarm_id)
    conversation_table.count_anew(db, swarm_id)
    assert not usage.is_spent(db, swarm_id)
    reply("b", 1000, 0, age=-1, message=SONNET)
    assert usage.in_swarm(db, swarm_id)["Bob"].cost == pytest.approx(0.003)
    assert usage.between(db, swarm_id, 0, time.time() - 2)["Bob"].cost == pytest.approx(0.3)


def test_the_person_hears_of_a_model_that_max_cost_cannot_count(world, alice, reply):
    alice.control.set_max_cost(5)
    reply("a", message={"model": "homemade"})
    [alert] = concerns(world, alice)
    assert 'no price for Bob\'s model "homemade"' in alert


def test_send_and_the_check_of_the_limit_load_no_prices(world, puppet, alice, reply):
    world.swarm("install", "--host", "claude")
    alice.control.set_max_cost(5)
    reply("a", message=SONNET)
    assert not usage.is_spent(world.database(), alice.swarm().id)
    assert conversation_table.unpriced(world.database(), alice.swarm().id)
    timed = {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = world.run("swarm", "--as", "Alice", "send", "Bob", "hello", env=timed).stderr
    assert "swarm_bus.delivery.usage" in imports
    assert "genai_prices" not in imports
    assert "genai_prices" not in world.run("swarm", "members", env=timed).stderr
    assert world.json("members")[0]["usage"]["cost"] == pytest.approx(0.000405)


@pytest.mark.parametrize("value", [0, -1.5, "5", True])
def test_a_bad_max_cost_is_refused(world, value):
    write_team(world, {"name": "Dev"}, max_cost=value)
    done = world.run("swarm", "up", "--dry-run")
    assert (done.returncode, '"max_cost"' in done.stderr) == (1, True)


def test_a_custom_command_is_refused_under_max_cost(world):
    write_team(world, {"name": "Dev", "command": "cat"}, max_cost=2.5)
    assert "max_cost cannot count" in world.run("swarm", "up").stderr
