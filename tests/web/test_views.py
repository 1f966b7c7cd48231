"""What the page's views say of odd input, of what has gone, and of much."""

import re
import subprocess
import sys
from html import unescape

from swarm_bus.model import State
from swarm_bus.store import agent_table, run_table
from swarm_bus.store.run_table import RunRequest
from swarm_bus.web.pages import ROWS
from tests.forge.test_opening import team
from tests.runs.test_running import member
from tests.support import wait_for
from tests.support.runs import write_team


def run_that(world, script):
    write_team(world, member("Dev", f"{script}; git add -A; git commit -qm work", worktree=True))
    world.swarm("run", "--merge", "--prompt", "go")


def diffs(web):
    """By the link of each changed file, the kind and the text of each line that it leads to."""
    links = re.findall(r'href="(/runs/1/diff[^"]*)"', web.client.get("/runs/1").text)
    pages = {link: web.client.get(unescape(link)).raise_for_status().text for link in links}
    line = r'<div class="(added|removed)"><span.*?<code>(.*)</code>'
    return {link.partition("=")[2]: re.findall(line, page) for link, page in pages.items()}


def test_each_oddly_named_file_has_its_own_diff(world, web):
    world.commit({"a": ""})
    names = r"'a b' '#' '?' -p ':(glob)*' ':!a' '%41' 'a+b' ' ' $(printf '\377 \376')"
    run_that(world, f'n=0; for name in {names}; do n=$((n+1)); echo $n >"./$name"; done')
    assert sorted(diffs(web).values()) == sorted([("added", f"+{n}")] for n in range(1, 12))
    assert web.client.get("/runs/1/diff?path=-p&page=999999999999999").status_code == 404


def test_no_file_hides_behind_another_whose_name_is_shown_alike(world, web):
    world.commit({"a": ""})
    run_that(world, r"""echo one >"$(printf 'a\033')"; echo two >'a\x1b'""")
    assert [*diffs(web).values()] == [[("added", "+one"), ("added", "+two")]]


def test_a_diff_shows_a_changed_line_ending_and_takes_no_heading_for_a_line(world, web):
    world.commit({"ending": "x\n", "link": "x\n"})
    run_that(world, r"printf 'x\r\n' >ending; ln -sf ending link")
    assert diffs(web) == {
        "ending": [("removed", "-x"), ("added", r"+x<mark>\r</mark>")],
        "link": [("removed", "-x"), ("added", "+ending")],
    }


def test_a_run_that_has_failed_its_check_is_not_called_unchecked(world, web):
    world.commit({"a": ""})
    work = member("Dev", "echo 1 >a; git commit -qam work", worktree=True)
    write_team(world, work, check="false")
    world.run("swarm", "run", "--prompt", "go")
    assert re.findall("Check</dt><dd.*?>(.*?)<", web.client.get("/runs/1").text) == ["Not passed"]


def test_the_views_lead_away_from_a_swarm_that_was_deleted(web, alice):
    refused = web.client.get("/members?swarm=deleted")
    assert refused.status_code == 404
    [tasks] = re.findall(r'href="(/tasks[^"]*)"', refused.text)
    assert web.client.get(tasks).status_code == 200


def test_a_name_in_another_letter_case_does_not_write_to_everyone(web, alice):
    shown = web.client.get("/members/alice?swarm=DEFAULT").text
    [write] = re.findall(r'href="([^"]*)">Write to', shown)
    assert 'value="Alice" selected' in web.client.get(unescape(write)).text


def test_an_id_of_any_size_is_refused(web, alice):
    big = "9" * 30
    for path in (f"/runs/{big}", f"/runs/{big}/diff", f"/tasks/{big}", f"/api/runs/{big}"):
        assert web.client.get(path).status_code in (400, 404), path
    for path in (f"/api/alerts/{big}/deny", f"/api/messages/{big}/read"):
        assert web.client.post(path).status_code in (400, 404), path


def test_unread_mail_is_counted_only_so_far(web, alice, bob):
    for n in range(101):
        alice.send("Bob", str(n), quiet=True)
    assert [each.unread for each in alice.members(unread_up_to=5)] == [0, 5]
    for path in ("/members", "/members/Bob"):
        assert "99+ unread" in web.client.get(path).text


def test_only_the_newest_runs_are_read(world, unsupervised, web, alice):
    db = world.database()
    ids = [run_table.add(db, alice.swarm().id, RunRequest("/"), "Dev", "") for _ in range(ROWS + 2)]
    assert [each.id for each in alice.runs.list(limit=2)] == ids[-2:]
    pages = [web.client.get("/runs", params={"page": page}).text for page in (1, 2)]
    assert [int(each) for each in re.findall(r'id="run-(\d+)"', "".join(pages))] == ids[::-1]
    assert [">Older<" in page for page in pages] == [True, False]


def test_the_rest_of_a_long_added_line_does_not_pass_for_a_removed_one(world, web):
    world.commit({"a": ""})
    (world.home / "long").write_text("-" * 100_000 + "\nnext\n")
    run_that(world, "cp ~/long long")
    second = web.client.get("/runs/1/diff?path=long&page=2").text
    assert re.findall(r'<div class="(\w*)"><span', second) == ["remark", "", "added"]


def test_a_run_that_was_killed_does_not_go_on_working(world, unsupervised, web, alice):
    db = world.database()
    tell = "from swarm_bus.runs.records import _this_process; print(_this_process())"
    dead = subprocess.check_output([sys.executable, "-c", tell], text=True).strip()
    run_id = run_table.add(db, alice.swarm().id, RunRequest("/"), "Alice", dead)
    run_table.add_members(db, run_id, ["Alice"])
    run_table.set_running(db, run_table.get(db, run_id))
    agent_table.set_activity(db, agent_table.find(db, "default", "Alice"), State.BUSY)
    assert alice.runs.get(run_id).error == "It was killed."
    assert alice.runs.timeline(run_id) == alice.runs.timeline(run_id)
    assert "<dt>Time</dt><dd>Unknown<" in web.client.get(f"/runs/{run_id}").text

    later = run_table.add(db, alice.swarm().id, RunRequest("/"), "Alice", dead)
    run_table.add_members(db, later, ["Alice"])
    alice.tasks.done(alice.tasks.claim(alice.tasks.add("of the later run").id).id)
    assert [len(alice.runs.get(each).tasks) for each in (run_id, later)] == [0, 1]


def test_a_name_that_is_no_members_has_no_state(web, alice):
    assert 'class="state' not in web.client.get("/members/Nobody").text


def test_a_run_says_in_words_whose_work_is_left_out(world, web):
    world.commit({"a": ""})
    write_team(world, member("Dev", "echo 1 >a", worktree=True))
    world.run("swarm", "run", "--merge", "--prompt", "go")
    shown = web.client.get("/runs/1").text
    assert re.findall("Some of (Dev).s work is left out, as (.*?)<", shown) == [
        ("Dev", "it is not committed.")
    ]


def test_a_run_whose_pull_request_is_merged_cannot_be_sent_back(world, web, github):
    team(world, github)
    world.swarm("run", "--issue", str(github.open_issue("Title")))
    assert "Send back" in web.client.get("/runs/1").text
    github.merge(github.pulls()[0].number)
    wait_for(lambda: world.bus().runs.get(1).pr.state == "merged", 90)
    assert "Send back" not in web.client.get("/runs/1").raise_for_status().text
