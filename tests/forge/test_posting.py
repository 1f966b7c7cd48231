"""Reports on pull requests."""

import re

import pytest
from markdown_it import MarkdownIt

from swarm_bus.errors import Invalid
from swarm_bus.forge.report import post
from swarm_bus.util.page import Item, Page, Section
from tests.support.players import Players
from tests.support.runs import finish, write_team


@pytest.fixture
def github(github):
    return github.with_pull_request(7)


def test_a_swarms_report_is_one_comment_that_is_kept_current(world, github, alice):
    said = world.swarm("report", "--pr", "7")
    url = github.all_comments[0]["html_url"]
    assert said == f"Posted {url}\n"
    alice.tasks.done(alice.tasks.add("Ask @octocat about #12", to="Alice").id)
    assert world.json("report", "--pr", "#7") == {"url": url, "updated": True}
    [body] = github.comments(7)
    assert 'Task 1 "Ask `@octocat` about `#12' in body
    alice.create("other")
    assert not world.bus(swarm="other").post_report(7).updated
    assert github.comments(7)[0] == body


@pytest.mark.parametrize("bot", ["robot", "github-actions[bot]"])
def test_only_its_own_comment_is_edited_however_many_there_are(world, github, alice, bot):
    github.bot = bot
    alice.post_report(7)
    marked = github.all_comments.pop()["body"]
    github.comment(7, marked, "stranger")
    github.comment(7, f"Another workflow quotes it:\n{marked}", bot)
    for number in range(220):
        github.comment(7, f"Build {number}", bot)
    assert not alice.post_report(7).updated
    github.comment(7, marked, "stranger")
    before = github.comments(7)
    alice.tasks.add("new")
    assert alice.post_report(7).updated
    pairs = enumerate(zip(before, github.comments(7), strict=True))
    assert [index for index, (old, new) in pairs if old != new] == [222]


@pytest.mark.parametrize("filler", ["word ", "😀", "`", "\x1b", "\n"])
def test_a_long_page_is_cut_to_the_limit_and_keeps_its_shape(world, github, filler):
    sections = [
        Section("Answer", text=filler * 100_000),
        Section("Tasks", [Item(f"@job {number}", "a note") for number in range(5000)]),
        Section("Members", rows=[["Name"], ["Dev"]], footer="All of it."),
    ]
    post(Page("Page", "Summary", sections), 7, "a --> key", "github", world.env)
    [body] = github.comments(7)
    assert 65_000 < len(body.encode()) <= 65_536
    shown = MarkdownIt("commonmark").enable("table").render(body)
    assert shown.startswith("<!-- swarm report: a%20--%3E%20key -->\n<h1>")
    assert shown.count("<p>Cut short, for length.</p>") == 2
    assert shown.endswith("<td>Dev</td>\n</tr>\n</tbody>\n</table>\n<p>All of it.</p>\n")


def test_a_team_on_gitea_posts_there(world, gitea):
    gitea.push("side", {"a": "1"})
    number = gitea.open_pull("side")
    write_team(world, {"name": "A", "command": ["echo", "All is well."]}, forge="gitea")
    finish(world, "--prompt", "go")
    for args in (["--run", "1"], ["--swarm", "t"]):
        posted = [world.json("report", *args, "--pr", str(number)) for _ in range(2)]
        assert [each["updated"] for each in posted] == [False, True]
    of_run, _ = gitea.comments(number)
    assert "All is well." in of_run


def test_a_failure_says_why_and_posts_nothing(world, github, alice):
    assert "has no pull request 8" in world.swarm("report", "--pr", "8", code=1)
    assert "has no pull request 1" in world.swarm("report", "--pr", "1", code=1)
    assert "--pr" in world.swarm("report", "--pr", "main", code=2)
    with pytest.raises(Invalid, match="not the number"):
        alice.post_report(0)
    github.read_only = True
    assert "not accessible" in world.swarm("report", "--pr", "7", code=1)
    del world.env["GH_ENTERPRISE_TOKEN"]
    assert "gh auth login" in world.swarm("report", "--pr", "7", code=1)
    assert github.all_comments == []


def test_a_template_works_on_the_gitea_that_the_user_names(world, gitea, hosts):
    """No file in the checkout decides that, since a template is also for a stranger's branch."""
    gitea.push("side", {"a": "1"})
    number = gitea.open_pull("side")
    write_team(world, {"name": "A", "command": ["true"]}, forge="gitea")
    Players(hosts, {})
    finish(world, "--team", "review", "--prompt", "go")
    posting = "report", "--run", "1", "--pr", str(number)
    advice = re.search(r"set (GITEA_SERVER_URL)=(\S+)", world.swarm(*posting, code=1))
    world.env[advice[1]] = advice[2]
    world.swarm(*posting)
    [body] = gitea.comments(number)
    assert body.splitlines()[1].startswith("# Run 1 is done")
    ended = world.run("swarm", "run", "--team", "dev", "--issue", gitea.open_issue("Nothing"))
    assert ended.returncode == 0, ended.stderr
    assert world.json("report", "--run", "2")["issue"]
