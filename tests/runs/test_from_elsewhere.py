"""What a front end that is not in a run's folder can see of it, and do with it."""

import time

import pytest

from swarm_bus import Bus
from swarm_bus.delivery import outage
from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.model import AlertKind, State
from swarm_bus.model.agent import Failure
from swarm_bus.store import agent_table, alert_table, run_table
from swarm_bus.store.alert_table import Concern
from swarm_bus.store.run_table import RunRequest
from tests.runs.test_running import member
from tests.support.runs import awaited, finish, write_team

COMMIT = "git add -A; git commit -qm work"
SECRET = "hunter2-hunter2-hunter2-hunter2"


def run_that(world, script):
    write_team(world, member("Dev", f"{script}; {COMMIT}", worktree=True), check="true")
    finish(world, "--prompt", "go")
    return world.bus().runs


def whole_patch(runs, path):
    pages = [runs.patch(1, path)]
    while pages[-1].more:
        pages.append(runs.patch(1, path, len(pages) + 1))
    return [page.text for page in pages]


def test_a_diff_is_listed_by_file_and_read_by_page(world):
    world.commit({"old": "same\n" * 9, "gone": "1\n"})
    script = r"mv old new; rm gone; seq 40000 > '*'; printf '\0' > bin"
    runs = run_that(world, script)
    assert runs.files(1) == [
        ("*", 40000, 0, None),
        ("bin", None, None, None),
        ("gone", 0, 1, None),
        ("new", 0, 0, "old"),
    ]
    pages = [text for each in runs.files(1) for text in whole_patch(runs, each.path)]
    assert "".join(pages) == runs.diff(1).patch
    assert all(text.endswith("\n") and len(text) < 75_000 for text in pages)
    for path, page in [("*", 99), ("old", 1), ("--output=x", 1)]:
        with pytest.raises(NotFound):
            runs.patch(1, path, page)


def test_no_page_break_spoils_a_character_or_shows_the_end_of_a_secret(world):
    world.commit({"a": "a"})
    world.env["API_TOKEN"] = SECRET
    (world.home / "long").write_text(f"€€{SECRET}" * 9000)
    pages = whole_patch(run_that(world, "cp ~/long long"), "long")
    assert len(pages) > 4
    assert "".join(pages).count("€") == 18000
    assert "".join(pages).count("[API_TOKEN]") == 9000
    assert not any("hunter2" in text[:-12] for text in pages)


def test_a_timeline_tells_work_from_waits_and_failures(world, unsupervised):
    world.member("Dev")
    db = world.database()

    def dev():
        time.sleep(0.002)  # so that no span is empty
        return agent_table.find(db, "default", "Dev")

    swarm_id = dev().swarm_id
    agent_table.set_activity(db, dev(), State.FAILED)  # before the run
    run_id = run_table.add(db, swarm_id, RunRequest("/"), "Dev", "")
    run_table.add_members(db, run_id, ["Dev", "Idle"])
    agent_table.set_activity(db, dev(), State.BUSY)
    text = "Dev asks to use Bash\nAnswer with `swarm approve 1`"
    alert_table.raise_once(db, swarm_id, Concern(AlertKind.APPROVAL, "1", text, dev().name))
    agent_table.set_activity(db, dev(), State.BLOCKED)
    alert_table.clear(db, dev().swarm_id, AlertKind.APPROVAL, "1")
    outage.begin(db, dev(), Failure(time.time(), "429 Rate limit reached", False), None)
    outage.end(db, dev())
    outage.report(db, dev(), Failure(time.time(), "Bad key", True))
    agent_table.set_activity(db, dev(), State.IDLE)
    busy, idle = world.bus().runs.timeline(run_id).lanes
    assert [(span.activity, span.detail) for span in busy.spans] == [
        ("working", ""),
        ("waiting", "Dev asks to use Bash"),
        ("working", ""),
        ("limited", "429 Rate limit reached"),
        ("working", ""),
        ("failed", "its turn failed"),
    ]
    assert [span.end for span in busy.spans[:-1]] == [span.start for span in busy.spans[1:]]
    assert idle == ("Idle", ())


def test_a_run_is_started_and_sent_back_with_its_own_values_and_the_callers_variables(
    world, monkeypatch
):
    script = 'echo "$heard" >> ~/heard; echo "$OWN $FIRST $SERVER $PWD"'
    write_team(world, member("Dev", script))
    with open(world.project / "swarm.toml", "a") as file:
        file.write('\nenv = { OWN = "${own}" }\n')
    world.json("run", "--detach", "--prompt", "go", "--set", "own=mine", env={"FIRST": "first"})
    assert awaited(world, 1)["result"] == f"mine first  {world.project}"
    monkeypatch.chdir("/")
    world.env["SERVER"] = "server"
    runs = world.person_bus().runs
    [team] = runs.teams()
    assert (team.swarm, team.folder) == ("t", str(world.project))
    assert runs.start_for("t", "second job").id == 2
    assert awaited(world, 2)["result"] == f"mine  server {world.project}"
    assert runs.send_back(2, "once more").id == 2
    awaited(world, 2)
    heard = (world.home / "heard").read_text()
    assert heard.index("second job") < heard.index("once more")
    assert [each.swarm for each in runs.teams()] == ["t-2"]
    [lane] = runs.timeline(2).lanes
    assert [span.activity for span in lane.spans] == ["working", "working"]
    assert runs.files(2) == []
    with pytest.raises(Invalid, match="prompt is empty"):
        runs.start_for("t", " ")


def test_only_the_person_starts_a_team_and_only_one_that_is_known(world, alice):
    write_team(world, member("Dev", "true"))
    finish(world, "--prompt", "go")
    with pytest.raises(NotFound, match="No team has been started"):
        world.person_bus().runs.start_for("default", "go")
    with Bus(env=world.env | {"CLAUDECODE": "1"}, pid=world.orphan()) as bus:
        with pytest.raises(Conflict, match="Only the user"):
            bus.runs.start_for("t", "go")
        with pytest.raises(Conflict, match="Only the user"):
            bus.runs.send_back(1, "go")


def test_a_folder_that_was_last_used_read_only_stays_so(world):
    db = world.database()
    for name, read_only in [("trusted", False), ("review", True)]:
        request = RunRequest(str(world.project), template=name, read_only=read_only)
        run_table.add(db, world.bus().create(name).id, request, "Dev", "")
    teams = world.bus().runs.teams()
    assert [(each.swarm, each.read_only) for each in teams] == [("review", True), ("trusted", True)]
