"""Each real host's transcript comes out in one shape, and its tokens by kind with their cost."""

import genai_prices
import pytest

from swarm_bus.model import to_json
from tests.support.host_drivers import HOST_DRIVERS
from tests.support.runs import report, write_team
from tests.support.terminals import TmuxServer

each_host = pytest.mark.parametrize("kind", HOST_DRIVERS)
SECRET = "s3cret-value-of-the-test"
PRICED = {
    "claude": "claude-sonnet-4-5",
    "codex": "gpt-6-sol",
    "copilot": "claude-sonnet-4-5",
    "gemini": "gemini-2.5-flash",
    "opencode": "mock/gpt-5",
}


@each_host
def test_a_run_has_a_transcript_and_a_cost(world, hosts, kind):
    model = hosts.models[kind]
    model.name, model.cached = PRICED[kind], 60
    model.react = lambda _: {"SAY": "All is well."}
    write_team(world, {"name": "Dev", "agent": kind, "model": PRICED[kind]})
    world.env["DEPLOY_TOKEN"] = SECRET
    run = report(world, "--prompt", f"Use {SECRET} RUN{{{{swarm whoami}}}}")

    entries = world.json("transcript", "dev", "--run", str(run["id"]))
    *told, call, result, answer = [(each["role"], each["text"]) for each in entries]
    assert {role for role, _ in told} == {"user"}
    assert sum("Use [DEPLOY_TOKEN] RUN" in text for _, text in told) == 1
    assert call == ("tool", "swarm whoami")
    assert (result[0], 'You are "Dev"' in result[1]) == ("tool", True)
    assert answer == ("agent", "All is well.")
    assert entries[-3]["tool"] == entries[-2]["tool"]
    assert entries[-2]["tool"].lower() in ("bash", "exec_command", "run_shell_command")
    assert [each["is_result"] for each in entries[-3:]] == [False, True, False]
    assert all(run["started_at"] <= each["at"] <= run["ended_at"] for each in entries)
    page = world.bus().transcript_page("dev", run=run["id"])
    assert to_json(page) == {"entries": entries, "earlier": None}

    one_reply = genai_prices.Usage(input_tokens=100, cache_read_tokens=60, output_tokens=7)
    price = genai_prices.calc_price(one_reply, PRICED[kind].removeprefix("mock/")).total_price
    cost = pytest.approx(2 * float(price), abs=1e-6)
    assert run["agents"][0]["usage"] == {"input": 200, "output": 14, "cached": 120, "cost": cost}
    assert (run["usage"], run["cost"]) == (run["agents"][0]["usage"], cost)


@each_host
def test_a_tabs_transcript_has_its_mail_and_outlasts_down(world, hosts, kind):
    world.swarm("install", "--host", kind)
    write_team(world, {"name": "Dev", "agent": kind, "prompt": "hello"})
    tmux = TmuxServer(world)
    tmux.open()
    world.swarm("up", env=tmux.outside)
    [pane] = [pane for pane in tmux.panes() if pane.title() == "t/Dev"]
    dev = hosts.running_in(kind, pane)
    dev.review_hooks()
    dev.await_rest()
    alice = world.member("Alice", swarm="t")
    alice.send("Dev", "Where are you? SAY{{Right here.}}")
    dev.until(
        lambda: "Right here." in world.run("swarm", "transcript", "Dev").stdout.split("}}")[-1]
    )
    world.swarm("down")
    *earlier, last = world.json("transcript", "Dev", "--swarm", "t")
    assert (last["role"], last["text"]) == ("agent", "Right here.")
    assert any(each["role"] == "user" and "Where are you?" in each["text"] for each in earlier)


def test_max_cost_stops_a_long_turn_and_fails_the_run(world, hosts):
    def keep_calling(_):
        return {"RUN": f"swarm whoami --swarm{' ' * len(model.turns())}t"}

    model = hosts.models["claude"]
    model.name, model.delay, model.react = PRICED["claude"], 1, keep_calling
    write_team(world, {"name": "Dev"}, max_cost=0.001)  # a reply costs $0.000405
    run = report(world, "--prompt", "go", "--timeout", "60s", code=1)
    assert "max_cost" in run["error"]
    assert 3 <= len(model.turns()) < 10
    assert run["cost"] >= 0.001
