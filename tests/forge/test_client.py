"""One contract, on a real Gitea and on the stand-in for GitHub."""

import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from werkzeug import Response

from swarm_bus.forge.access import Refused
from swarm_bus.forge.client import Client
from swarm_bus.forge.connection import Outage
from tests.support import wait_for
from tests.support.github import serve


def test_issues_their_labels_and_their_people(forge):
    forge.page_size = 5
    client = forge.client()
    assert (client.repository().default_branch, client.repository().can_push) == ("main", True)
    first = forge.open_issue("Add a cart", "Please.", by=forge.stranger, labels=["to do"])
    more = [forge.open_issue(f"Job {n}", labels=["to do", f"l{n}"]) for n in range(7)]
    plain = forge.open_issue("Not this")
    forge.close(more.pop())
    forge.push("side", {"a": "1"})
    forge.label(forge.open_pull("side"), "to do")
    assert [each.number for each in client.issues("to do")] == [first, *more]
    assert client.issues("absent") == []
    assert len(client.labels()) == 8
    with pytest.raises(Refused, match=r'no label "todo"\. Did you mean "to do"'):
        client.require_label("todo")
    issue = client.issue(first)
    assert (issue.title, issue.body, issue.author) == ("Add a cart", "Please.", forge.stranger)
    assert (issue.url, issue.state) == (f"{forge.url}/issues/1", "open")
    assert client.issue(plain).body == ""

    assert client.labelled(plain, "to do") is None
    for number in range(6):
        forge.comment(first, f"Me too {number}", by=forge.stranger)
    forge.unlabel(first, "to do")
    forge.label(first, "to do", by=forge.writer)
    labelled = client.labelled(first, "to do")
    assert (labelled.by, labelled.renamed_since) == (forge.writer, False)
    assert abs(labelled.at - time.time()) < 60
    forge.edit_issue(first, "Other words.", "Another title", by=forge.stranger)
    assert client.labelled(first, "to do") == replace(labelled, renamed_since=True)
    assert client.issue(first).body == "Other words."
    people = forge.owner, forge.writer, forge.stranger, "nobody", ""
    assert [client.can_write(each) for each in people] == [True, True, False, False, False]

    made = client.comment(first, "On it.")
    assert client.edit_comment(made.id, "Done.").url == made.url
    assert [each.body for each in client.own_comments(first)] == ["Done."]
    assert [each.body for each in client.comments(first)] == forge.comments(first)
    assert len(forge.comments(first)) == 7


def test_a_pull_request_from_its_push_to_its_merge(world, forge):
    client = forge.client()
    issue = forge.open_issue("Add a cart")
    world.git("config", "--global", "credential.helper", "store")
    hook = world.project / ".git/hooks/pre-push"
    hook.symlink_to(world.script("spy", "env > ~/seen"))
    world.commit({"cart": "one\ntwo\n"})
    push = "git", "push", client.access.remote, "HEAD:refs/heads/swarm/cart"
    assert world.run(*push, env={"GIT_TERMINAL_PROMPT": "0"}).returncode
    assert world.run(*push, env=client.access.git_env()).returncode == 0
    assert world.run("grep", "-rF", forge.token, world.home, world.project).stdout == ""

    assert client.find_pull("swarm/cart") is None
    opened = client.open_pull("swarm/cart", "main", "A cart", "Soon.", draft=True)
    number, sha = opened.number, forge.head("swarm/cart")
    assert (opened.title, opened.draft, opened.head, opened.base) == ("A cart", True, sha, "main")
    with pytest.raises(Refused, match="already exists"):
        client.open_pull("swarm/cart", "main", "Again", "")
    assert client.edit_pull(number, body=f"Closes #{issue}").draft
    ready = client.edit_pull(number, draft=False)
    assert (ready.title, ready.body, ready.draft) == ("A cart", f"Closes #{issue}", False)

    assert client.checks(sha) == []
    forge.page_size = 5
    forge.check(sha, "pending")
    for each in range(6):
        forge.check(sha, "success", f"lint {each}")
    forge.check(sha, "failure", description="2 tests failed")
    checks = client.checks(sha)
    [failed] = [each for each in checks if each.state != "passed"]
    assert (failed.name, failed.state, failed.description) == ("ci", "failed", "2 tests failed")
    assert (len(checks), client.log(failed)) == (7, "")

    forge.review(number, "request_changes", "Nearly.", [("cart", 2, "Why two?")], by=forge.writer)
    forge.review(number, "approve")
    asked, approved = client.reviews(number)
    assert (asked.author, asked.state, asked.commit) == (forge.writer, "changes_requested", sha)
    assert (asked.body, approved.state) == ("Nearly.", "approved")
    [line] = client.line_comments(number, asked.id)
    assert (line.author, line.path, line.line, line.body) == (forge.writer, "cart", 2, "Why two?")
    assert client.line_comments(number, approved.id) == []

    wait_for(lambda: client.pull(number).conflict is False)
    newer = forge.push("swarm/cart", {"more": "1"})
    wait_for(lambda: (client.pull(number).head, client.pull(number).conflict) == (newer, False))
    with pytest.raises(Refused):
        client.merge(number, sha)
    assert forge.state(number) == "open"
    client.merge(number, newer)
    assert client.pull(number).state == "merged"
    wait_for(lambda: client.issue(issue).state == "closed")
    for _ in range(2):
        client.delete_branch("swarm/cart")
    assert (forge.branches(), forge.read("main", "more")) == (["main"], "1")
    assert client.find_pull("swarm/cart").number == number


def test_a_merge_waits_while_gitea_looks_for_conflicts_but_not_for_ever(gitea, monkeypatch):
    """Gitea's words are the same for a conflict, so here one stands for a look that takes long."""
    client = gitea.client()
    head = gitea.push("side", {"README": "Mine."})
    number = gitea.open_pull("side")
    gitea.push("main", {"README": "Theirs."})
    wait_for(lambda: client.pull(number).conflict)
    clock = SimpleNamespace(time=time.time, sleep=lambda _: None)
    monkeypatch.setattr("swarm_bus.forge.client.time", clock)
    with pytest.raises(Refused, match="try again later"):
        client.merge(number, head)

    def end_the_conflict(_):
        clock.sleep = time.sleep
        gitea.push("main", {"README": "Mine."})

    clock.sleep = end_the_conflict
    client.merge(number, head)
    assert gitea.state(number) == "merged"


def test_a_conflict_and_a_closed_pull_request(forge):
    client = forge.client()
    forge.push("side", {"README": "Mine."})
    number = forge.open_pull("side")
    wait_for(lambda: client.pull(number).conflict is False)
    client.pull(number)
    forge.push("main", {"README": "Theirs."})
    wait_for(lambda: client.pull(number).conflict)
    forge.close(number)
    assert [client.pull(number).state, *(each.state for each in forge.pulls())] == ["closed"] * 2


def test_a_refusal_names_the_next_step(forge):
    access = forge.client().access
    with Client(replace(access, token="wrong-token")) as client, pytest.raises(Refused) as caught:
        client.repository()
    assert "does not accept the token" in str(caught.value)
    assert "_TOKEN" in str(caught.value)
    assert "wrong-token" not in str(caught.value)
    with Client(replace(access, repo="no/such")) as client, pytest.raises(Refused, match="GH_REPO"):
        client.repository()
    with pytest.raises(Refused, match="has no issue 9"):
        forge.client().issue(9)
    assert forge.token not in repr(access)


def test_only_an_admin_learns_who_may_write_in_an_organisation(world, gitea):
    name = f"{gitea.owner}-inc"
    gitea.api(None, "POST", "/orgs", username=name)
    gitea.api(None, "POST", f"/orgs/{name}/repos", name="shop")
    gitea.api(None, "POST", f"/orgs/{name}/labels", name="shared", color="#00aabb")
    rights = f"/repos/{name}/shop/collaborators"
    gitea.api(None, "PUT", f"{rights}/{gitea.bot}", permission="write")
    world.env["GH_REPO"] = f"{name}/shop"
    client = gitea.client()
    client.require_label("shared")
    with pytest.raises(Refused, match="admin's token"):
        client.can_write(gitea.owner)
    gitea.api(None, "PUT", f"{rights}/{gitea.bot}", permission="admin")
    assert (client.can_write(gitea.owner), client.can_write(gitea.stranger)) == (True, False)


def test_the_end_of_a_jobs_log_is_fetched_without_the_token(github):
    log = [*map(str, range(9000)), "##[error]Exit code 1.", "Cleaning up"]
    github.check("abc", "timed_out", "tests", "Too slow", "\n".join(log))
    client = github.client()
    [check] = client.checks("abc")
    assert (check.state, check.description) == ("failed", "Too slow")
    assert client.log(check, 3) == "8998\n8999\n##[error]Exit code 1."


@pytest.mark.parametrize("secondary", [False, True])
def test_a_rate_limit_is_waited_out(github, secondary):
    client = github.client(patience=10)
    github.rate_limit(0.5, secondary)
    assert client.repository().default_branch == "main"
    assert len(github.requests) == 2
    github.rate_limit(600, secondary)
    for _ in range(3):
        with pytest.raises(Outage, match="rate limit") as caught:
            client.repository()
    assert 590 < caught.value.retry_at - time.time() < 610
    assert len(github.requests) == 3


def test_an_outage_is_not_a_refusal(world, github):
    client = github.client()
    github.down = True
    with pytest.raises(Outage, match=r"HTTP 503.*Try again"):
        client.repository()
    portal = serve(world, lambda _: Response("<html>Log in to the hotel's network</html>"))
    with Client(replace(client.access, site=portal)) as other, pytest.raises(Outage, match="JSON"):
        other.repository()


def test_a_redirect_is_followed_only_within_the_origin(world, github):
    seen = []
    elsewhere = serve(world, lambda request: seen.append(request) or Response("{}"))
    client = Client(replace(github.client().access, repo="old/name"))
    world.cleanup.callback(client.close)
    github.redirects["/api/v3/repos/old/name"] = "/api/v3/repos/acme/shop"
    assert client.repository().default_branch == "main"
    github.redirects["/api/v3/repos/old/name"] = elsewhere
    with pytest.raises(Refused, match="does not follow"):
        client.repository()
    assert seen == []


def test_a_full_page_that_is_unchanged_may_have_gained_a_successor(github):
    number = github.open_issue("Busy")
    client = github.client()
    for each in range(100):
        github.comment(number, str(each))
    assert len(client.comments(number)) == 100
    github.comment(number, "The last")
    assert client.comments(number)[-1].body == "The last"


def test_a_busy_pull_request_still_hears_at_once_of_a_moved_base(github):
    github.git("branch", "work", "main")
    github.push("work", {"work": "0"})
    client, number = github.client(), github.open_pull("work")
    for each in range(1, 8):
        head = github.push("work", {"work": str(each)})
        assert client.pull(number).head == head
    moved = github.push("main", {"news": "1"})
    assert client.pull(number).base_head == moved


@pytest.mark.parametrize("count", [2, pytest.param(50, marks=pytest.mark.thorough)])
def test_following_fifty_pull_requests_costs_under_a_thousand_requests_an_hour(
    github, monkeypatch, count
):
    """At its dearest: the first hour, with a client for each, and a base that moves each minute."""
    clock = SimpleNamespace(monotonic=lambda: 60 * minute, time=time.time, sleep=time.sleep)
    monkeypatch.setattr("swarm_bus.forge.client.time", clock)

    def commit_on(branch, message):
        made = github.git("commit-tree", "main^{tree}", "-p", "main", "-m", message).strip()
        github.git("update-ref", f"refs/heads/{branch}", made)

    followed = []
    for each in range(count):
        commit_on(f"b{each}", f"Work {each}")
        followed.append((github.client(), github.open_issue("Job"), github.open_pull(f"b{each}")))
    bases = []
    for minute in range(60):
        commit_on("main", f"News {minute}")
        for client, issue, number in followed:
            pull = client.pull(number)
            client.issue(issue), client.checks(pull.head), client.reviews(number)
        bases.append(pull.base_head)
    print(f"{github.counted} counted, of {len(github.requests)}")
    assert (github.counted - 60) * 50 / count + 60 < 1000  # the base counts once for all
    assert len(set(bases[:5])) == 5
    assert all(bases[minute] != bases[minute + 15] for minute in range(45))
