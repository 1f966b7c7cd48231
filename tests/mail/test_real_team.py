"""Channels and attachments, with the real hosts."""

from tests.support.players import Players, run, say
from tests.support.runs import report, write_team


def test_a_team_posts_and_attaches_and_no_run_waits_for_a_quiet_post(world, hosts):
    world.commit({"question": "TCP or UDP?", "answer": "TCP, of course."})
    write_team(
        world,
        {"name": "Lead", "channels": ["api"]},
        {"name": "Dev", "agent": "codex", "channels": ["#api"]},
    )
    read_copy = f"cat '{world.state}'/attachments/*"
    cues = {
        "Lead": {
            "Find the port": run("swarm post api '@Dev which port?' --attach question"),
            "Port 8080": [*run("swarm attachment 2", "swarm post api Noted."), *say("It is 8080.")],
        },
        "Dev": {
            "(in #api) … which port?": run(
                read_copy, "swarm post api '@Lead Port 8080' --attach answer"
            )
        },
    }
    players = Players(hosts, cues)

    found = report(world, "--prompt", "Find the port.")

    assert cues == {"Lead": {}, "Dev": {}}
    assert (found["state"], found["result"]) == ("done", "It is 8080.")
    assert "Your channels: api" in players.conversation("Dev")
    assert "TCP or UDP?" in players.results("Dev")[0]
    assert "TCP, of course." in players.conversation("Lead")
    posts = world.json("log", "--channel", "api", "-s", "t")
    assert [post["body"] for post in posts] == ["@Dev which port?", "@Lead Port 8080", "Noted."]


def test_a_sandboxed_codex_reads_an_attachment(world, hosts, tmux, alice):
    world.swarm("install", "--host", "codex")
    dev = hosts.start("codex", tmux.open())
    dev.run("swarm join Dev")
    source = world.root / "gone.txt"
    source.write_text("forty-two")
    [copy] = alice.show(alice.send("Dev", "see", attach=[source], quiet=True).id).attachments
    source.unlink()
    assert "forty-two" in dev.run(f"cat '{copy.path}'")
    assert "forty-two" in dev.run("swarm attachment 1")
    assert alice.member("Dev").unread == 0


def test_a_run_outlasts_a_vote_and_does_not_hang_on_a_silent_voter(world, hosts):
    world.commit({"a": "a"})
    write_team(world, {"name": "Lead"}, {"name": "Dev", "agent": "codex"}, {"name": "Mute"})
    cues = {
        "Lead": {
            "Choose a store": [
                *run("swarm vote open 'Which store?' --option SQLite --option Files --timeout 1h"),
                *run("swarm vote cast 1 SQLite"),
            ],
            "Vote 1 is decided": [*run("swarm note set store SQLite"), *say("SQLite it is.")],
        },
        "Dev": {"Which store?": run("swarm vote cast 1 SQLite")},
        "Mute": {"still awaits you": say("I abstain.")},
    }
    Players(hosts, cues)

    found = report(world, "--prompt", "Choose a store.")

    assert cues == {"Lead": {}, "Dev": {}, "Mute": {}}
    assert (found["state"], found["result"]) == ("done", "SQLite it is.")
    assert world.json("note", "get", "store", "-s", "t")["by"] == "Lead"


def test_a_star_hands_out_work_by_skill_and_writes_to_another_swarm(world, hosts):
    world.commit({"a": "a"})
    ops = world.member("Ops", "far")
    dev = {"name": "Dev", "agent": "codex", "skills": ["SQL"], "capacity": 1}
    write_team(world, {"name": "Lead"}, {"name": "Docs"}, dev, topology="star")
    cues = {
        "Lead": {
            "Speed it up": run("swarm task add 'Add an index' --skill sql"),
            "is done (commit": [*run("swarm send Ops@far 'Deploy it.'"), *say("It is faster.")],
        },
        "Dev": {"Add an index": run("swarm send Docs 'Describe it.'", "swarm task done 1")},
    }
    players = Players(hosts, cues)

    found = report(world, "--prompt", "Speed it up.")

    assert cues == {"Lead": {}, "Dev": {}}
    assert (found["state"], found["result"]) == ("done", "It is faster.")
    assert "You may write and assign only to: Lead, Human" in players.conversation("Dev")
    assert "Ask Lead." in players.results("Dev")[0]
    assert [(each.sender, each.body) for each in ops.inbox()] == [("Lead@t", "Deploy it.")]
