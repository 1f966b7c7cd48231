"""Reports on pull requests, through the real gh."""

import pytest
from markdown_it import MarkdownIt

from swarm_bus import forge
from swarm_bus.errors import Invalid, TransportError
from swarm_bus.util.page import Item, Page, Section
from tests.support.github import BOT, PULL_REQUEST, GitHub


@pytest.fixture
def github(world):
    return GitHub(world)


def test_a_swarms_report_is_one_comment_that_is_kept_current(world, github, alice):
    url = f"{PULL_REQUEST}#issuecomment-0"
    assert world.swarm("report", "--pr", "7") == f"Posted {url}\n"
    alice.tasks.done(alice.tasks.add("Ask @octocat about #12", to="Alice").id)
    colours = {"CLICOLOR_FORCE": "1", "GH_FORCE_TTY": "80"}
    assert world.json("report", "--pr", "#7", env=colours) == {"url": url, "updated": True}
    [body] = github.bodies()
    assert 'Task 1 "Ask `@octocat` about `#12' in body
    alice.create("other")
    assert not world.bus(swarm="other").post_report(7).updated
    assert github.bodies()[0] == body


def test_only_its_own_comment_is_edited_however_many_there_are(world, github, alice):
    alice.post_report(7)
    marked = github.comments.pop()["body"]
    github.add("stranger", marked)
    github.add(BOT, f"Another workflow quotes it:\n{marked}")
    for number in range(220):
        github.add(BOT, f"Build {number}")
    assert not alice.post_report(7).updated
    github.add("stranger", marked)
    before = github.bodies()
    alice.tasks.add("new")
    assert alice.post_report(7).updated
    pairs = enumerate(zip(before, github.bodies(), strict=True))
    assert [index for index, (old, new) in pairs if old != new] == [222]


@pytest.mark.parametrize("filler", ["word ", "😀", "`", "\x1b", "\n"])
def test_a_long_page_is_cut_to_the_limit_and_keeps_its_shape(world, github, filler):
    sections = [
        Section("Answer", text=filler * 100_000),
        Section("Tasks", [Item(f"@job {number}", "a note") for number in range(5000)]),
        Section("Members", rows=[["Name"], ["Dev"]], footer="All of it."),
    ]
    forge.post(Page("Page", "Summary", sections), 7, "a --> key", world.env)
    [body] = github.bodies()
    assert 65_000 < len(body.encode()) <= 65_536
    shown = MarkdownIt("commonmark").enable("table").render(body)
    assert shown.startswith("<!-- swarm report: a%20--%3E%20key -->\n<h1>")
    assert shown.count("<p>Cut short, for length.</p>") == 2
    assert shown.endswith("<td>Dev</td>\n</tr>\n</tbody>\n</table>\n<p>All of it.</p>\n")


def test_a_failure_says_why_and_posts_nothing(world, github, alice):
    assert "Could not resolve" in world.swarm("report", "--pr", "8", code=1)
    assert "--pr" in world.swarm("report", "--pr", "main", code=2)
    with pytest.raises(Invalid, match="not the number"):
        alice.post_report(0)
    github.read_only = True
    assert "not accessible" in world.swarm("report", "--pr", "7", code=1)
    with pytest.raises(TransportError, match="Install it"):
        forge.post(Page("Page", "Summary", []), 7, "key", {"PATH": str(world.bin)})
    assert github.comments == []
