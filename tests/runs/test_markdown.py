"""Agents' words stay words on GitHub."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from swarm_bus.cli.runs import as_text
from swarm_bus.util.page import Item, Page, Section, as_markdown
from swarm_bus.util.text import inert, one_line

MARKUP = [*"\\`*_[]()<>&|~$#@:-+=.! \n\t1a", "```", "<b>", "&amp;", "![x](y)", "\x1b[2J", "\r"]
words = st.lists(st.sampled_from(MARKUP), max_size=12).map("".join).filter(str.strip)


def parsed(section):
    """The pieces of each line of a page's one section, and the text of each code block."""
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse(as_markdown(Page("Page", "Summary", [section])))
    lines = [token.children for token in tokens if token.type == "inline"]
    return lines[2:], [token.content for token in tokens if token.type == "fence"]


@given(words, words)
def test_words_are_shown_as_they_are(line, quote):
    lines, blocks = parsed(Section(line, [Item(line, quote, [line])], [[line]], line, quote))
    assert {piece.type for pieces in lines for piece in pieces} <= {"text", "code_inline"}
    assert ["".join(piece.content for piece in pieces) for pieces in lines] == [one_line(line)] * 5
    assert [block.split() for block in blocks] == [inert(quote).split()] * 2


@pytest.mark.parametrize(
    "live",
    [
        *("@octocat", "@acme/team", "#12", "acme/shop#12", "GH-12", "JIRA-12", "a5c3785e"),
        *("https://example.com/a_b", "www.example.com", "me@example.com", ":tada:", "$x^2$"),
    ],
)
def test_what_github_would_act_on_is_code(live):
    line = f"`{live}` |{live}| \\{live} ({live})"
    lines, _ = parsed(Section(line, [Item(line, below=[line])], [[line]], line))
    for pieces in lines:
        assert sum(live in piece.content for piece in pieces if piece.type == "code_inline") == 4


def test_a_long_text_keeps_its_lines_and_is_wrapped_only_in_markdown():
    paragraph = " ".join(["word"] * 30)
    section = Section("Answer", text=f"if x:\n    y()\n\n{paragraph}")
    assert parsed(section)[1] == [f"if x:\n    y()\n\n{paragraph[:99]}\n{paragraph[100:]}\n"]
    shown = as_text(Page("Page", "Summary", [section]))
    assert shown.endswith(f"ANSWER\n  | if x:\n  |     y()\n  | \n  | {paragraph}")


def test_punctuation_is_not_code_and_only_the_pages_own_address_is_a_link():
    own = "https://git.example/a/b/pulls/5"
    summary = f'On dev-5/5, at 3f12e1b2. ({own}) ({own}0) "@me": f(#1) :tada:!'
    assert as_markdown(Page("Page", summary, [], own)).splitlines()[2] == (
        f'On `dev-5/5`, at `3f12e1b2`. (<{own}>) (`{own}0`) "`@me`": `f(#1)` `:tada:`!'
    )
