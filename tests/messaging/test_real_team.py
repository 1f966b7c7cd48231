"""The real hosts in one run, with nothing installed."""

from tests.support.players import Players, run, say
from tests.support.runs import report, write_team


def test_a_mention_wakes_and_no_run_waits_for_a_quiet_post(world, hosts):
    world.commit({"a": "a"})
    write_team(
        world,
        {"name": "Lead", "channels": ["api"]},
        {"name": "Dev", "agent": "codex", "channels": ["#api"]},
    )
    cues = {
        "Lead": {
            "Find the port": run("swarm post api '@Dev which port?'"),
            "Port 8080": [*run("swarm post api Noted."), *say("It is 8080.")],
        },
        "Dev": {"(in #api) … which port?": run("swarm post api '@Lead Port 8080'")},
    }
    players = Players(hosts, cues)

    found = report(world, "--prompt", "Find the port.")

    assert cues == {"Lead": {}, "Dev": {}}
    assert (found["state"], found["result"]) == ("done", "It is 8080.")
    assert "Your channels: api" in players.conversation("Dev")
    posts = world.json("log", "--channel", "api", "-s", "t")
    assert [post["body"] for post in posts] == ["@Dev which port?", "@Lead Port 8080", "Noted."]
