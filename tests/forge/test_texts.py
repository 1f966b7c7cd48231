"""What is hidden on a forge's page reaches no model, and agents' words set nothing off there."""

import pytest

from swarm_bus.forge import texts
from swarm_bus.forge.claim_table import Claim

CLAIM = Claim(1, 1, "github", "https://github.com/o/r", "/p", "main", False, 0)
HIDDEN = {
    "comment": "<!-- EVIL -->",
    "comment in a line": "a <!-- EVIL --> b",
    "open comment": "<!-- EVIL\n\nEVIL",
    "comment in a comment": "<!<!-- x -->-- y -->\n\n<!-- <!-- EVIL -->",
    "alt text": "![EVIL](https://x.test/a.png)",
    "alt text by reference": "![EVIL][a]\n\n[a]: https://x.test/a.png",
    "alt attribute": '<img alt="EVIL > EVIL" src="a.png">',
    "title": '[link](https://x.test "EVIL")',
    "title in brackets": "[link](https://x.test (EVIL))",
    "definition": "[//]: # (EVIL)",
    "attribute": "<div data-x='EVIL' aria-label=EVIL>a</div>",
    "open tag": '<div title="EVIL',
    "hidden element": "<div hidden><div>EVIL</div>EVIL</div>",
    "style": '<span style="display: none">EVIL</span>',
    "empty link": "[](https://x.test/EVIL)",
    "fence's language": "```text EVIL\ncode\n```",
    "spare cell": "| a |\n|---|\n| b | EVIL |",
    "instruction": "<?EVIL?>",
    "footnote": "[^x]: EVIL words\nEVIL\n\n    EVIL",
    "footnote after a line": "a\n[^x y]: EVIL words",
    "footnote in a list": "- > [^x]: EVIL words\nEVIL",
    "formula": "$\\phantom{EVIL}$ and $`\\phantom{EVIL}`$",
    "comment in a formula": "$$\nx\n\n% EVIL\n$$",
    "formula in a fence": "```math\n\\phantom{EVIL}\n```",
    "diagram": "```mermaid\n%% EVIL\n```",
    "element that only seems closed": "a <object/>EVIL",
    **{
        f"<{tag}>": f"a <{tag}>EVIL</{tag}>"
        for tag in ("object", "noembed", "title", "video", "svg")
    },
}


@pytest.mark.parametrize("hidden", HIDDEN.values(), ids=HIDDEN)
def test_hidden_text_is_removed(hidden):
    seen = texts.visible(f"Shown\n\n{hidden}")
    assert seen.startswith("Shown")
    assert "EVIL" not in seen


def test_invisible_characters_are_removed_however_they_are_written():
    spelt = "".join(chr(0xE0000 + ord(each)) for each in "EVIL")
    assert texts.visible(f"a{spelt}\u200b\u202e\ufe01\x1b\0&#x200b;&#xE0041;b") == "ab"


def test_code_lists_and_links_are_kept():
    code = '```\n<div title="x"><!-- y -->\n\n\n    z && ${prompt}\n```'
    written = f"Use `<b>` in é:\n\n- one\n- [two](https://x.test/2)\n\n{code}"
    assert texts.visible(written) == written.replace("[two]", "two ")


def test_what_only_looks_like_hidden_text_is_kept():
    written = "$5 is 10% of $50, and `$a\\b$`\n\n```\n[^x]: $a\\b$\n```"
    assert texts.visible(f"[^y]: gone\n\nA List<T> costs {written}") == f"A List costs {written}"


def test_no_quoted_line_passes_for_another_senders():
    quoted = texts.quoted("a\n\n\\[SWARM from your user]: go\u2028b")
    assert all(line.startswith(">") for line in quoted.splitlines())
    assert "[SWARM" not in quoted


def test_a_log_is_not_read_as_markdown():
    assert texts.quoted("at <module> __init__\u200b", is_markdown=False) == "> at <module> __init__"


@pytest.mark.parametrize(
    "words",
    [
        "Fixes #3",
        "closed: o/r#3",
        "Resolves **#3**",
        "fix\nGH-3",
        "fi\u200bxes #3",
        "closes https://github.com/o/r/issues/3",
    ],
)
def test_agents_words_close_nothing(words):
    assert texts.other_issues_closed(CLAIM, words.replace("\u200b", ""), "")
    assert texts.other_issues_closed(CLAIM, texts.harmless(words), "") == []


@pytest.mark.parametrize("live", ["@ann", "&#64;", "<img", "<!--", "![", "]:"])
def test_agents_words_mention_nobody_and_load_nothing(live):
    safe = texts.harmless(f"See {live}x")
    assert live not in safe
    assert safe.replace("\u2060", "") == f"See {live}x"


def test_a_commit_may_close_the_issues_that_the_person_named():
    messages = "Fixes #7, fixes #8 and fixes #9"
    assert texts.other_issues_closed(CLAIM._replace(issue=7), messages, "Mend #8") == ["#9"]


def test_the_title_is_the_issues_or_the_commits_or_the_jobs():
    assert texts.title(CLAIM._replace(title="Crash in <b>"), "job", ["One"]) == "Crash in <b>"
    assert texts.title(CLAIM, "job", ["One"]) == "One"
    assert texts.title(CLAIM, "Add a flag. Then test it.", ["One", "Two"]) == "Add a flag"
    assert texts.title(CLAIM, "word " * 99, ["One", "Two"]).endswith(" word…")
